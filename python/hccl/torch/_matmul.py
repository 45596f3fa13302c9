"""Matrix products that hide a collective, with their gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.function import Function, FunctionCtx, once_differentiable
from torch.distributed import ProcessGroup

from hccl._arrays import Communicator
from hccl.torch._groups import get_communicator
from hccl.torch._tiled import gather_and_multiply, multiply_and_reduce, multiply_and_scatter, shrinking_tiles

_Gradients = tuple[Tensor | None, Tensor | None, None, None]


class MatmulAllReduce(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, left: Tensor, right: Tensor, comm: Communicator, tiles: list[int]) -> Tensor:
        ctx.save_for_backward(left, right)
        return multiply_and_reduce(left, right, comm, tiles)

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, grad: Tensor) -> _Gradients:
        left, right = ctx.saved_tensors
        of_left = grad @ right.T if ctx.needs_input_grad[0] else None
        return of_left, left.T @ grad if ctx.needs_input_grad[1] else None, None, None


class MatmulReduceScatter(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, left: Tensor, right: Tensor, comm: Communicator, tiles: list[int]) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.comm, ctx.tiles = comm, tiles[::-1]
        return multiply_and_scatter(left, right, comm, tiles)

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, own_grad: Tensor) -> _Gradients:
        left, right = ctx.saved_tensors
        if ctx.needs_input_grad[0]:
            grad, of_left = gather_and_multiply(own_grad, right.T, ctx.comm, ctx.tiles)
        else:
            grad, of_left = own_grad.new_empty(len(left), right.shape[1]), None
            ctx.comm.all_gather(own_grad.detach().contiguous(), grad)
        return of_left, left.T @ grad if ctx.needs_input_grad[1] else None, None, None


class AllGatherMatmul(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, own: Tensor, right: Tensor, comm: Communicator, tiles: list[int]) -> Tensor:
        left, product = gather_and_multiply(own, right, comm, tiles)
        ctx.save_for_backward(left if ctx.needs_input_grad[1] else None, right)
        ctx.comm, ctx.tiles = comm, tiles[::-1]
        return product

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, grad: Tensor) -> _Gradients:
        left, right = ctx.saved_tensors
        of_own = multiply_and_scatter(grad, right.T, ctx.comm, ctx.tiles) if ctx.needs_input_grad[0] else None
        return of_own, left.T @ grad if ctx.needs_input_grad[1] else None, None, None


def _autocast(tensor: Tensor) -> Tensor:
    """As `torch.mm` does, but not with `out`."""
    is_eligible = torch.is_autocast_enabled("cpu") and tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype("cpu")) if is_eligible else tensor


def _as_matrices(input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Refuses what `mm` would, because an error between two tiles fails the communicator."""
    input, other = _autocast(input), _autocast(other)
    if not all(tensor.is_cpu and tensor.layout == torch.strided for tensor in (input, other)):
        raise ValueError("input and other must be dense CPU tensors")
    if input.dim() < 2 or other.dim() != 2 or input.shape[-1] != len(other) or other.numel() == 0:
        raise ValueError(
            "input must be (M, ..., K) and other (K, N), with K and N above 0; "
            f"they are {tuple(input.shape)} and {tuple(other.shape)}"
        )
    if input.dtype != other.dtype or not input.is_floating_point():
        raise ValueError(f"input and other must have one floating-point type, not {input.dtype} and {other.dtype}")
    return input.flatten(0, -2), other


def _checked(tiles: Sequence[int] | None, default: list[int]) -> list[int]:
    if tiles is None:
        return default
    if sum(tiles) != sum(default) or min(tiles, default=-1) < 0:
        raise ValueError(f"tiles must be counts of rows that add up to {sum(default)}, not {list(tiles)}")
    return list(tiles)


def matmul_all_reduce(
    input: Tensor, other: Tensor, group: ProcessGroup | None = None, *, tiles: Sequence[int] | None = None
) -> Tensor:
    """Gives the sum of all ranks' `input @ other`.

    Its gradient takes all ranks to compute the same loss from it, as in tensor parallelism.
    """
    left, right = _as_matrices(input, other)
    tiles = _checked(tiles, shrinking_tiles(len(left)))
    return MatmulAllReduce.apply(left, right, get_communicator(group), tiles).unflatten(0, input.shape[:-1])


def matmul_reduce_scatter(
    input: Tensor, other: Tensor, group: ProcessGroup | None = None, *, tiles: Sequence[int] | None = None
) -> Tensor:
    """Gives this rank's piece, along the first dimension, of the sum of all ranks' `input @ other`.

    `tiles` divide the rows of one piece.
    """
    left, right = _as_matrices(input, other)
    comm = get_communicator(group)
    if len(input) % comm.world_size != 0:
        raise ValueError(f"input's first dimension is {len(input)}, which {comm.world_size} ranks cannot share evenly")
    tiles = _checked(tiles, shrinking_tiles(len(left) // comm.world_size))
    own = MatmulReduceScatter.apply(left, right, comm, tiles)
    return own.unflatten(0, (len(input) // comm.world_size, *input.shape[1:-1]))


def all_gather_matmul(
    input: Tensor, other: Tensor, group: ProcessGroup | None = None, *, tiles: Sequence[int] | None = None
) -> Tensor:
    """Gives `torch.cat(inputs) @ other`, for the inputs of all ranks. `tiles` divide the rows of one input."""
    own, right = _as_matrices(input, other)
    tiles = _checked(tiles, shrinking_tiles(len(own))[::-1])
    comm = get_communicator(group)
    product = AllGatherMatmul.apply(own, right, comm, tiles)
    return product.unflatten(0, (len(input) * comm.world_size, *input.shape[1:-1]))
