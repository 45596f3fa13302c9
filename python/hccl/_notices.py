"""Runs notice callbacks, each on a thread of its own."""

import atexit
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from hccl._arrays import Communicator, NoticeQueue


@dataclass(frozen=True)
class Notice:
    """News of a link or a rank. `communicator` is None if the program has dropped it since."""

    kind: Literal["link_down", "link_restored", "rank_lost", "recovered"]
    rank: int
    text: str
    communicator: Communicator | None


@dataclass(eq=False)
class _Subscription:
    dispatcher: "_Dispatcher"
    communicator: "weakref.ref[Communicator]"
    has_ended: threading.Event = field(default_factory=threading.Event)


class _Dispatcher:
    """Gives one callback the notices of a communicator and its successors, in order. Its thread ends with the last."""

    def __init__(self, callback: Callable[[Notice], object]) -> None:
        self._callback = callback
        self._notices = NoticeQueue()
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._subscriptions: dict[int, _Subscription] = {}
        self._thread: threading.Thread

    def subscribe(self, communicator: Communicator) -> None:
        number = next(self._numbers)
        subscription = _Subscription(self, weakref.ref(communicator))
        with self._lock:
            communicator._listen(self._notices, number)
            _subscriptions[communicator] = self._subscriptions[number] = subscription
            if len(self._subscriptions) == 1:
                self._thread = threading.Thread(target=self._run, name="hccl-notices", daemon=True)
                self._thread.start()
                _dispatchers.add(self)

    def await_end(self, subscription: _Subscription) -> None:
        while self._thread is not threading.current_thread() and self._thread.is_alive():
            if subscription.has_ended.wait(0.1):
                return

    def finish(self) -> None:
        self._notices.wake()
        self._thread.join()

    def _run(self) -> None:
        while entry := self._notices.take():
            number, kind, rank, text = entry
            with self._lock:
                subscription = self._subscriptions[number]
                if kind is None:
                    self._end(number)
                    if not self._subscriptions:
                        return
            if kind is not None:
                self._deliver(Notice(kind, rank, text, subscription.communicator()))

    def _end(self, number: int) -> None:
        subscription = self._subscriptions.pop(number)
        communicator = subscription.communicator()
        if communicator is not None and _subscriptions.get(communicator) is subscription:
            _subscriptions.pop(communicator, None)
        subscription.has_ended.set()

    def _deliver(self, notice: Notice) -> None:
        try:
            self._callback(notice)
        except BaseException as error:
            threading.excepthook(threading.ExceptHookArgs((type(error), error, error.__traceback__, self._thread)))


_subscriptions: "weakref.WeakKeyDictionary[Communicator, _Subscription]" = weakref.WeakKeyDictionary()
_dispatchers: "weakref.WeakSet[_Dispatcher]" = weakref.WeakSet()


def set_callback(communicator: Communicator, callback: Callable[[Notice], object] | None) -> None:
    if callback is not None and not callable(callback):
        raise TypeError("callback must be callable, or None")
    earlier = _subscriptions.get(communicator)
    if callback is None:
        communicator._listen(None, 0)
        _subscriptions.pop(communicator, None)
    else:
        _Dispatcher(callback).subscribe(communicator)
    if earlier:
        earlier.dispatcher.await_end(earlier)


def pass_on(parent: Communicator, child: Communicator) -> None:
    if subscription := _subscriptions.get(parent):
        subscription.dispatcher.subscribe(child)


@atexit.register
def _finish_all() -> None:
    """A callback may be saving a checkpoint, and no thread may return from the library into a dying interpreter."""
    for dispatcher in list(_dispatchers):
        dispatcher.finish()


os.register_at_fork(after_in_child=_dispatchers.clear)
