"""Counters and traces. A Communicator or a process group is several of the library's communicators, shown as one."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import astuple, dataclass

from hccl._arrays import Trace, read_counters


@dataclass(frozen=True)
class Counters:
    """Totals since the communicator was made. Subtract an earlier reading to get those of an interval."""

    calls: int = 0
    packed_calls: int = 0
    bytes: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    busy_ns: int = 0
    waiting_ns: int = 0
    retries: int = 0
    errors: int = 0

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*map(int.__add__, astuple(self), astuple(other)))

    def __sub__(self, other: "Counters") -> "Counters":
        return Counters(*map(int.__sub__, astuple(self), astuple(other)))


def sum_counters(handles: Iterable[object], peer: int | None) -> Counters:
    return sum((Counters(**read_counters(handle, peer)) for handle in handles), Counters())


class Profiler:
    """What `profile()` gives. It traces during a `with` block, in which `stop` and `start` can leave parts out."""

    def __init__(self, handles: Iterable[object], path: str | os.PathLike[str]) -> None:
        self._path = os.fsencode(path)
        self._traces = [Trace(handle, self._path) for handle in handles]
        self._is_running = False

    def start(self) -> None:
        if not self._traces:
            raise RuntimeError("this profiler has closed its file; make another")
        if not self._is_running:
            self._is_running = True
            for trace in self._traces:
                trace.start()

    def stop(self) -> None:
        """The file then holds every call that has ended."""
        if self._is_running:
            self._is_running = False
            for trace in self._traces:
                trace.stop()

    def close(self) -> None:
        """Stops, and completes the file."""
        self._is_running = False
        with ExitStack() as closing:
            while self._traces:
                closing.callback(self._traces.pop().close)

    def __enter__(self) -> "Profiler":
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _include(self, handles: Iterable[object]) -> None:
        """For communicators that were made after it."""
        for handle in handles if self._traces else ():
            self._traces.append(Trace(handle, self._path))
            if self._is_running:
                self._traces[-1].start()
