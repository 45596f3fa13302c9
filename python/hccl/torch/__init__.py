"""What hccl offers a process group beyond `torch.distributed`. The backend itself needs no import."""

from hccl.torch._groups import Options, get_communicator, get_counters, mark_step, profile
from hccl.torch._matmul import all_gather_matmul, matmul_all_reduce, matmul_reduce_scatter

__all__ = [
    "Options",
    "all_gather_matmul",
    "get_communicator",
    "get_counters",
    "mark_step",
    "matmul_all_reduce",
    "matmul_reduce_scatter",
    "profile",
]
