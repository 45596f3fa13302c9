"""Collective communication on arrays, and the PyTorch backend "hccl".

`import torch` imports this package, so it loads nothing until one of its names is used.
"""

import sys
from typing import TYPE_CHECKING

from hccl._autoload import register

__all__ = [
    "Buckets",
    "Communicator",
    "Counters",
    "Error",
    "Graph",
    "Handle",
    "Notice",
    "Profiler",
    "Recovery",
    "Window",
    "all_gather",
    "all_gather_tiled",
    "all_reduce",
    "all_reduce_add",
    "all_reduce_tiled",
    "all_to_all",
    "barrier",
    "broadcast",
    "buckets",
    "gather",
    "get_call_count",
    "get_counters",
    "get_grow_id",
    "get_metrics_text",
    "get_rank",
    "get_unique_id",
    "get_world_size",
    "group",
    "grow",
    "init",
    "mark_step",
    "profile",
    "put_signal",
    "record_graph",
    "recover",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tiled",
    "register_window",
    "revoke",
    "scatter",
    "send",
    "set_notice_callback",
    "shrink",
    "signal",
    "wait_signal",
]

if TYPE_CHECKING:
    from hccl._arrays import (
        Buckets,
        Communicator,
        Error,
        Graph,
        Handle,
        Recovery,
        Window,
        get_metrics_text,
        get_unique_id,
    )
    from hccl._blocks import group, record_graph
    from hccl._notices import Notice
    from hccl._profiling import Counters, Profiler
    from hccl._world import (
        all_gather,
        all_gather_tiled,
        all_reduce,
        all_reduce_add,
        all_reduce_tiled,
        all_to_all,
        barrier,
        broadcast,
        buckets,
        gather,
        get_call_count,
        get_counters,
        get_grow_id,
        get_rank,
        get_world_size,
        grow,
        init,
        mark_step,
        profile,
        put_signal,
        recover,
        recv,
        reduce,
        reduce_scatter,
        reduce_scatter_tiled,
        register_window,
        revoke,
        scatter,
        send,
        set_notice_callback,
        shrink,
        signal,
        wait_signal,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__ and name != "__version__":
            raise AttributeError(f"module 'hccl' has no attribute {name!r}")
        from hccl import _arrays, _blocks, _notices, _profiling, _world

        home = next(module for module in (_world, _arrays, _blocks, _notices, _profiling) if hasattr(module, name))
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return __all__


# For when PyTorch's autoloading is turned off.
if "torch.distributed" in sys.modules:
    register()
