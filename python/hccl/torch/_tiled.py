"""Products of matrices whose rows travel while the next are computed. `tiles` are counts of rows."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hccl._arrays import Communicator

_MOST_TILES = 5
_FEWEST_ROWS = 128


def shrinking_tiles(rows: int) -> list[int]:
    """Halves of what is left: each `mm` packs its weight anew, and only the last tile's communication is exposed."""
    tiles: list[int] = []
    while len(tiles) + 1 < _MOST_TILES and rows >= 2 * _FEWEST_ROWS:
        tiles.append(rows - rows // 2)
        rows //= 2
    return [*tiles, rows]


def _multiplier(left: Tensor, right: Tensor, product: Tensor, width: int) -> Callable[[int, int], None]:
    """`width` is that of the matrix which travels."""

    def multiply(start: int, stop: int) -> None:
        rows = slice(start // width, stop // width)
        torch.mm(left[rows], right, out=product[rows])

    return multiply


def multiply_and_reduce(left: Tensor, right: Tensor, comm: Communicator, tiles: Sequence[int]) -> Tensor:
    width = right.shape[1]
    product = left.new_empty(len(left), width)
    comm.all_reduce_tiled(product, [rows * width for rows in tiles], _multiplier(left, right, product, width))
    return product


def multiply_and_scatter(left: Tensor, right: Tensor, comm: Communicator, tiles: Sequence[int]) -> Tensor:
    width = right.shape[1]
    product = left.new_empty(len(left), width)
    own = left.new_empty(len(left) // comm.world_size, width)
    comm.reduce_scatter_tiled(product, own, [rows * width for rows in tiles], _multiplier(left, right, product, width))
    return own


def gather_and_multiply(own: Tensor, right: Tensor, comm: Communicator, tiles: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Gives the gathered matrix and the product."""
    width = own.shape[1]
    left = own.new_empty(len(own) * comm.world_size, width)
    product = own.new_empty(len(left), right.shape[1])
    multiply = _multiplier(left, right, product, width)
    comm.all_gather_tiled(own.detach().contiguous(), left, [rows * width for rows in tiles], multiply)
    return left, product
