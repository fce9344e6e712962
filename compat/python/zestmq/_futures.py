"""The calls of an async socket that must wait. These functions become pyzmq's methods.

Each direction has a line, which is pyzmq's own deque. A call keeps its place until its future's
callbacks run, just before its task resumes. So nobody overtakes a receive that may yet be undone.

The loop watches the socket's descriptor. Any failed call or look at the events may clear that,
so whoever does so while others wait has them served soon after.
"""

from __future__ import annotations

import asyncio
import collections
import functools
import time
from collections.abc import Callable, Generator
from typing import Any

import zmq

from . import _native

# Plain ints, since the enums' operators are slow.
DONTWAIT, EVENTS = int(zmq.DONTWAIT), int(zmq.EVENTS)
POLLIN, POLLOUT = int(zmq.POLLIN), int(zmq.POLLOUT)

# The types that may be writable and still refuse a message.
CHOOSE_PEERS = (zmq.ROUTER, zmq.STREAM, zmq.PUB, zmq.XPUB)

# For how many seconds recv_json and its like may go on without giving the loop a turn.
TIME_SLICE = 0.001

Future = asyncio.Future[Any]
Line = collections.deque["Waiter"]


class Receipt(Future):
    """The future of a receive that had to wait.

    A task can be cancelled after the future has its message and before the task has resumed.
    The message then goes back to the socket, and the future counts as cancelled.
    """

    bookmark: _native.Bookmark | None = None
    load: Callable[[Any], Any] | None = None
    is_awaited = is_undone = False

    def __await__(self) -> Generator[Any, None, Any]:
        if not self.done():
            self.is_awaited = True
            try:
                yield from super().__await__()
            except asyncio.CancelledError:
                if self.bookmark is not None:
                    self.bookmark.rewind()
                    self.is_undone = True
                raise
            finally:
                self.bookmark = None
        return self.result()

    __iter__ = __await__

    def take(self, socket: Any, receive: Any) -> Any:
        # With callbacks beside its waiter's and its task's, others see the message whatever happens.
        bookmark = socket._bookmark() if self.is_awaited and len(self._callbacks) == 2 else None
        result = receive() if self.load is None else self.load(receive())
        self.bookmark = bookmark
        return result

    def cancelled(self) -> bool:
        return self.is_undone or super().cancelled()

    def result(self) -> Any:
        if self.is_undone:
            raise asyncio.CancelledError
        return super().result()


@functools.cache
def receipt_class(future_class: type) -> type[Receipt]:
    if future_class is asyncio.Future:
        return Receipt
    return type("Receipt", (Receipt, future_class), {})


class Waiter:
    """A call's place in a line. One with no `attempt` is a poll."""

    __slots__ = ("attempt", "future", "line", "socket", "timer")

    def __init__(
        self, socket: Any, line: Line, future: Future, attempt: Callable[[], Any] | None, limit: int
    ) -> None:
        self.socket, self.future, self.attempt = socket, future, attempt
        self.line: Line | None = line
        self.timer = socket._call_later(limit / 1000, self.expire) if limit >= 0 else None
        if socket._current_loop is not future.get_loop():
            # It has the loop watch the descriptor.
            socket._get_loop()
        line.append(self)
        future.add_done_callback(self.finish)

    def expire(self) -> None:
        if not self.future.done():
            self.future.set_exception(zmq.Again())

    def leave(self) -> None:
        if self.line is not None:
            self.line.remove(self)
            self.line = None

    def finish(self, _future: Future) -> None:
        if self.timer is not None:
            self.timer.cancel()
        self.leave()
        serve_soon(self.socket)


def settle(socket: Any, future: Future, attempt: Callable[[], Any] | None) -> bool:
    """Finishes the future with the attempt's outcome, unless that is to go on waiting."""
    try:
        if isinstance(future, Receipt):
            result = future.take(socket, attempt)
        else:
            result = attempt and attempt()
    except zmq.Again:
        return False
    except Exception as error:  # noqa: BLE001
        future.set_exception(error)
    else:
        future.set_result(result)
    return True


def finished(socket: Any, call: Callable[[], Any]) -> Future:
    future: Future = socket._Future()
    try:
        future.set_result(call())
    except Exception as error:  # noqa: BLE001
        future.set_exception(error)
    return future


def queue_receive(
    self: Any,
    kind: str,
    *,
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
    future: Future | None = None,
) -> Future:
    if future is not None:
        return queue_poll(self, self._recv_futures, future)
    flags, attempt = prepare(self, kind, args, kwargs)
    if flags & DONTWAIT:
        future = finished(self, attempt)
        serve_soon(self)
        return future
    receipt = receipt_class(self._Future)()
    Waiter(self, self._recv_futures, receipt, attempt, self._number(zmq.RCVTIMEO))
    serve(self)
    return receipt


def queue_send(
    self: Any,
    kind: str,
    msg: Any = None,
    kwargs: dict[str, Any] | None = None,
    future: Future | None = None,
) -> Future:
    line = self._send_futures
    if future is not None:
        return queue_poll(self, line, future)
    flags, attempt = prepare(self, kind, (msg,), kwargs)
    sending: Future = self._Future()
    if not line and not settle(self, sending, attempt) and flags & DONTWAIT:
        sending.set_exception(zmq.Again())
    if not sending.done():
        Waiter(self, line, sending, attempt, self._number(zmq.SNDTIMEO))
    serve_soon(self)
    return sending


def queue_poll(socket: Any, line: Line, future: Future) -> Future:
    Waiter(socket, line, future, None, -1)
    serve(socket)
    return future


def prepare(
    socket: Any, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> tuple[int, Callable[[], Any]]:
    """The caller's flags, and the blocking socket's form of its call, which does not wait."""
    kwargs = kwargs or {}
    flags = int(kwargs.get("flags", 0))
    kwargs["flags"] = flags | DONTWAIT
    return flags, functools.partial(getattr(socket._shadow_sock, kind), *args, **kwargs)


def serve(socket: Any) -> bool:
    """Finishes what can be finished at the head of each line. False if the socket has failed."""
    sends, receives = socket._send_futures, socket._recv_futures
    try:
        # Before the descriptor is cleared, since the turn of a REQ or a REP would raise it again.
        if receives and socket._events() & POLLIN:
            serve_receive(socket, receives)
        events = socket._number(EVENTS)
        while events & POLLOUT and (waiter := first(sends)):
            if not settle(socket, waiter.future, waiter.attempt):
                if socket._number(zmq.TYPE) not in CHOOSE_PEERS:
                    break
                # As on the wheel, one full peer does not hold up the others.
                waiter.future.set_exception(zmq.Again())
            waiter.leave()
            events = socket._events()
    except zmq.ZMQError as error:
        for waiter in (*sends, *receives):
            if not waiter.future.done():
                waiter.future.set_exception(error)
        return False
    if events & POLLIN:
        serve_receive(socket, receives)
    return True


def serve_receive(socket: Any, line: Line) -> None:
    if waiter := first(line):
        settle(socket, waiter.future, waiter.attempt)


def first(line: Line) -> Waiter | None:
    """The call whose turn it is, if that has yet to finish."""
    while line:
        future = line[0].future
        loop = future.get_loop()
        # Otherwise it was left behind by an earlier loop, which will not run its callbacks.
        if loop.is_running() or not (future.done() or loop.is_closed()):
            return None if future.done() else line[0]
        line[0].leave()
    return None


def serve_descriptor(self: Any, fd: object = 0, events: int = 0) -> None:
    if not serve(self):
        # Nothing can clear the descriptor any more, so the loop would spin.
        self._clear_io_state()


def serve_soon(self: Any, events: int | None = None) -> None:
    if line := self._recv_futures or self._send_futures:
        loop, attributes = line[-1].future.get_loop(), vars(self)
        if attributes.get("_serving_loop") is not loop and not loop.is_closed():
            attributes["_serving_loop"] = loop
            loop.call_soon(serve_as_due, self)


def serve_as_due(socket: Any) -> None:
    vars(socket)["_serving_loop"] = None
    serve(socket)


def deserialize(self: Any, recvd: Future, load: Callable[[Any], Any]) -> Future:
    """Gives recv_json and its like one future, since a message could be lost between two."""
    if not recvd.done():
        if isinstance(recvd, Receipt) and self._receives_natively():
            recvd.load = load
            return recvd
    elif not recvd.cancelled():
        future = finished(self, lambda: load(recvd.result()))
        # pyzmq's always yield, so programs count on them to. This makes the next one wait a turn.
        if (now := time.monotonic()) > vars(self).get("_slice_end", 0):
            vars(self)["_slice_end"] = now + TIME_SLICE
            Waiter(self, self._recv_futures, future, None, -1)
        return future
    return self._plain_deserialize_async(recvd, load)  # type: ignore[no-any-return]


def poll(self: Any, timeout: float | None = -1) -> Future:
    """Returns a future of the (socket, events) pairs that are ready, or in time become so."""
    is_ready = timeout != 0 and is_any_ready(self)
    future: Future = self._Future() if is_ready else self._plain_poll(timeout)
    if is_ready:
        # Programs count on this to yield too. pyzmq's takes three turns of the loop.
        future.get_loop().call_soon(finish_poll, self, future)
    serve_all_soon(self)
    return future


def is_any_ready(poller: Any) -> bool:
    try:
        return bool(_native.zmq_poll(poller.sockets, 0))
    except (zmq.ZMQError, TypeError, ValueError):
        return False


def finish_poll(poller: Any, future: Future) -> None:
    if not future.done():
        settle(None, future, lambda: _native.zmq_poll(poller.sockets, 0))
        serve_all_soon(poller)


def serve_all_soon(poller: Any) -> None:
    for socket, _ in poller.sockets:
        if isinstance(socket, poller._socket_class):
            serve_soon(socket)
