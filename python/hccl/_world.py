"""The communicator of the whole job, and functions that use it."""

import atexit
import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from hccl._arrays import Communicator, Recovery, join_job

if TYPE_CHECKING:
    from hccl._arrays import _Priority

_P = ParamSpec("_P")
_R = TypeVar("_R")

_world: Communicator | None = None


def _join_interruptibly(priority: "_Priority | None") -> Communicator:
    outcome: list[Communicator | Exception] = []

    def join() -> None:
        try:
            outcome.append(join_job(priority))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=join, daemon=True)
    thread.start()
    thread.join()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _leave() -> None:
    if hasattr(sys, "last_value"):  # the program has ended in an exception
        _current().abort()
    else:
        _current().close()


def init(
    unique_id: bytes | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    *,
    priority: "_Priority | None" = None,
) -> Communicator:
    """Joins the job that `hccl run`, torchrun, mpirun or srun started; with no launcher, a job of one rank.

    With an id it joins as `Communicator` does, which is how a new rank enters a job that grows.
    Gives the communicator that this module's functions use. It is closed at exit, if not before.
    """
    global _world
    is_open = _world is not None and not _world.closed
    if unique_id is None and rank is None and world_size is None:
        if is_open and priority in (None, _current().priority):
            return _current()
        join = functools.partial(_join_interruptibly, priority)
    elif unique_id is None or rank is None or world_size is None:
        raise TypeError("give all of unique_id, rank and world_size, or none")
    else:
        join = functools.partial(Communicator, unique_id, rank, world_size, priority=priority)
    if is_open:
        raise RuntimeError("this process has joined a job already; close its communicator first")
    _world = join()
    atexit.unregister(_leave)
    atexit.register(_leave)
    return _world


def _current() -> Communicator:
    if _world is None:
        raise RuntimeError("call hccl.init() first")
    return _world


def get_rank() -> int:
    return _current().rank


def get_world_size() -> int:
    return _current().world_size


def get_call_count() -> int:
    return _current().call_count


def _replace(old: Communicator, new: Communicator) -> Communicator:
    global _world
    if _world is old:  # else another thread has shared this recovery
        _world = new
    old.close()
    return new


def recover() -> Recovery:
    """As `Communicator.recover`. This module's functions then use the new communicator."""
    old = _current()
    recovery = old.recover()
    _replace(old, recovery.communicator)
    return recovery


def shrink(exclude: Sequence[int], *, abort: bool = False) -> Communicator:
    """As `Communicator.shrink`. This module's functions then use the new communicator, and the old one is closed."""
    old = _current()
    return _replace(old, old.shrink(exclude, abort=abort))


def grow(world_size: int) -> Communicator:
    """As `Communicator.grow`. This module's functions then use the new communicator, and the old one is closed."""
    old = _current()
    return _replace(old, old.grow(world_size))


def _on_world(method: Callable[Concatenate[Communicator, _P], _R]) -> Callable[_P, _R]:
    @functools.wraps(method)
    def function(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return method(_current(), *args, **kwargs)

    return function


all_gather = _on_world(Communicator.all_gather)
all_gather_tiled = _on_world(Communicator.all_gather_tiled)
all_reduce = _on_world(Communicator.all_reduce)
all_reduce_add = _on_world(Communicator.all_reduce_add)
all_reduce_tiled = _on_world(Communicator.all_reduce_tiled)
all_to_all = _on_world(Communicator.all_to_all)
barrier = _on_world(Communicator.barrier)
broadcast = _on_world(Communicator.broadcast)
buckets = _on_world(Communicator.buckets)
gather = _on_world(Communicator.gather)
get_counters = _on_world(Communicator.get_counters)
get_grow_id = _on_world(Communicator.get_grow_id)
mark_step = _on_world(Communicator.mark_step)
profile = _on_world(Communicator.profile)
put_signal = _on_world(Communicator.put_signal)
recv = _on_world(Communicator.recv)
reduce = _on_world(Communicator.reduce)
reduce_scatter = _on_world(Communicator.reduce_scatter)
reduce_scatter_tiled = _on_world(Communicator.reduce_scatter_tiled)
register_window = _on_world(Communicator.register_window)
revoke = _on_world(Communicator.revoke)
scatter = _on_world(Communicator.scatter)
send = _on_world(Communicator.send)
set_notice_callback = _on_world(Communicator.set_notice_callback)
signal = _on_world(Communicator.signal)
wait_signal = _on_world(Communicator.wait_signal)
