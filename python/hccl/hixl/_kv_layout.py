"""The shape of a KV cache."""

import operator
from dataclasses import dataclass
from typing import Literal

_ORDERS = ("token_major", "head_major")
_MOST_IN_AN_INT = 2**31 - 1
_MOST_IN_A_SIZE = 2**63 - 1
_BOUNDS = {
    "layers": (1, _MOST_IN_AN_INT),
    "heads": (1, _MOST_IN_AN_INT),
    "head_size": (1, _MOST_IN_AN_INT),
    "blocks": (1, _MOST_IN_A_SIZE),
    "block_tokens": (1, _MOST_IN_A_SIZE),
    "first_head": (0, _MOST_IN_AN_INT),
    "buffers_per_layer": (1, 2),
    "block_stride": (0, _MOST_IN_A_SIZE),
}


@dataclass(frozen=True, kw_only=True)
class KvLayout:
    """Each layer has a buffer of keys and one of values, and each buffer is a row of blocks.

    A block is [token][head][head_size], or with "head_major" [head][token][head_size]. In a paged cache a sequence
    takes any blocks. In a contiguous one it takes one: `blocks` is the batch size, and `block_tokens` the greatest
    length.
    """

    layers: int
    heads: int  # in this cache
    head_size: int
    dtype: str  # as NumPy or PyTorch names it, such as "bfloat16"
    blocks: int
    block_tokens: int
    order: Literal["token_major", "head_major"] = "token_major"
    first_head: int = 0  # its number in the whole model, under tensor parallelism
    buffers_per_layer: int = 2  # 1 for a model that caches one latent vector
    block_stride: int = 0  # bytes from one block to the next; 0 if they follow each other

    def __post_init__(self) -> None:
        for name, (least, most) in _BOUNDS.items():
            number = operator.index(getattr(self, name))
            if not least <= number <= most:
                raise ValueError(f"{name} is {number}; it must be from {least} to {most}")
            object.__setattr__(self, name, number)  # NumPy's integers would overflow
        if self.order not in _ORDERS:
            raise ValueError(f"order is {self.order!r}; use token_major or head_major")
        if not isinstance(self.dtype, str):
            raise TypeError(f'dtype must be a name, such as "float16", but is {self.dtype!r}')

    def _count_buffer_bytes(self, element_bytes: int) -> int:
        block_bytes = self.block_tokens * self.heads * self.head_size * element_bytes
        return (self.blocks - 1) * (self.block_stride or block_bytes) + block_bytes
