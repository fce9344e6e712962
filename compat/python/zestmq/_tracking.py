"""The events behind trackers. A native thread sets them, when a lent buffer comes back."""

from __future__ import annotations

import _socket
import _thread
import contextlib
import socket
import threading

import zmq

from . import _native


class GreenEvent:
    """An event that another thread may set while greenlets wait for it.

    eventlet's locks do not wake from another thread, but its sockets do, and so do gevent's.
    Each wait has a pair of its own, so that a tracker holds no descriptor otherwise.
    """

    def __init__(self) -> None:
        self._is_set = False
        # Whoever takes a socket out of here closes it, so nobody writes to a number that is reused.
        self._wakers: dict[object, _socket.socket] = {}

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        for key in list(self._wakers):
            self._wake(key)

    def wait(self, timeout: float | None = None) -> bool:
        if self._is_set:
            return True
        reader, writer = socket.socketpair()
        with reader:
            # The class that no library patches, since the other thread has no event loop.
            self._wakers[reader] = _socket.socket(fileno=writer.detach())
            try:
                reader.settimeout(timeout)
                with contextlib.suppress(TimeoutError, BlockingIOError):
                    if not self.is_set():
                        reader.recv(1)
            finally:
                self._wake(reader)
        return self._is_set

    def _wake(self, key: object) -> None:
        if waker := self._wakers.pop(key, None):
            # Closing alone would not do, since a forked child may have a copy.
            with contextlib.closing(waker), contextlib.suppress(ConnectionError):
                waker.send(b"\0")


def new_tracker() -> tuple[zmq.MessageTracker, threading.Event | GreenEvent]:
    """An unfinished tracker, and the event that finishes it."""
    # Asked each time, since a program may patch `threading` after it has imported zmq.
    is_patched = type(threading.Lock()).__module__ != _thread.__name__
    event = GreenEvent() if is_patched else threading.Event()
    tracker = zmq.MessageTracker()
    tracker.events.add(event)  # type: ignore[arg-type]
    return tracker, event


class StopAfterExitHandlers:
    """An exit handler that keeps the native thread out of an interpreter that is about to end.

    Handlers that were registered before this one run after it, and may wait for a tracker. `atexit`
    lets go of them all once the last has run, so the work is done then.
    """

    # multiprocessing also has `atexit` let go, in a child that is only starting.
    is_exiting = False

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        if self.is_exiting:
            _native.stop_returning_loans()
