"""A transformer's MLP whose two linear layers are split over the ranks, with their communication hidden.

    torchrun --nproc-per-node 2 examples/tensor_parallel.py

Each rank checks its output and gradients against the whole MLP, which it also computes alone.
"""

import argparse

import hccl.torch
import torch
import torch.distributed as dist
from torch import Tensor, nn


def own_piece(tensor: Tensor, dim: int) -> Tensor:
    return tensor.chunk(dist.get_world_size(), dim)[dist.get_rank()]


class ColumnParallelLinear(nn.Module):
    """Takes this rank's tokens, and gives its share of the features of all tokens."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(own_piece(whole.weight.detach(), 0).clone())

    def forward(self, tokens: Tensor) -> Tensor:
        return hccl.torch.all_gather_matmul(tokens, self.weight.T)


class RowParallelLinear(nn.Module):
    """Takes this rank's share of the features of all tokens, and gives its own tokens, or with `replicates` all."""

    def __init__(self, whole: nn.Linear, *, replicates: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(own_piece(whole.weight.detach(), 1).clone())
        self.multiply = hccl.torch.matmul_all_reduce if replicates else hccl.torch.matmul_reduce_scatter

    def forward(self, features: Tensor) -> Tensor:
        return self.multiply(features, self.weight.T)


def check_against_one_process(sequence: int, hidden: int, *, replicates: bool) -> None:
    torch.manual_seed(0)
    up, down = nn.Linear(hidden, 4 * hidden, bias=False), nn.Linear(4 * hidden, hidden, bias=False)
    tokens = torch.randn(sequence, hidden, requires_grad=True)
    expected = nn.Sequential(up, nn.GELU(), down)(tokens)
    expected.square().sum().backward()

    own_up, own_down = ColumnParallelLinear(up), RowParallelLinear(down, replicates=replicates)
    own_tokens = own_piece(tokens.detach(), 0).requires_grad_()
    output = nn.Sequential(own_up, nn.GELU(), own_down)(own_tokens)
    output.square().sum().backward()

    for ours, reference in (
        (output, expected if replicates else own_piece(expected, 0)),
        (own_tokens.grad, own_piece(tokens.grad, 0)),
        (own_up.weight.grad, own_piece(up.weight.grad, 0)),
        (own_down.weight.grad, own_piece(down.weight.grad, 1)),
    ):
        torch.testing.assert_close(ours, reference, rtol=1e-3, atol=1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sequence", type=int, default=1536, help="tokens, of all ranks together")
    parser.add_argument("--hidden", type=int, default=192)
    arguments = parser.parse_args()

    dist.init_process_group("hccl")
    if arguments.sequence % dist.get_world_size() or 4 * arguments.hidden % dist.get_world_size():
        parser.error("the number of ranks must divide --sequence and four times --hidden")
    for replicates, ending in (False, "Matmul-ReduceScatter"), (True, "Matmul-AllReduce"):
        check_against_one_process(arguments.sequence, arguments.hidden, replicates=replicates)
        if dist.get_rank() == 0:
            print(f"AllGather-Matmul and {ending}: output and gradients match one process")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
