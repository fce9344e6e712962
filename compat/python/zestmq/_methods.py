"""Puts native methods in the place of pyzmq's, which is where most of a message's time goes."""

from __future__ import annotations

from typing import Any

import zmq
from zmq.constants import POLLIN

from . import _native

# The replacements rely on pyzmq's private parts. `compat/verify --slow python` tests each of these.
TESTED_RELEASES = {(26, 4), (27, 0), (27, 1), (27, 2), (27, 3)}


def replace_methods(cls: Any) -> None:
    """Is shown every subclass of the backend's socket, as it is defined."""
    if cls.__module__ not in ("zmq.sugar.socket", "zmq._future"):
        return
    from zmq.sugar.version import version_info

    if version_info[:2] not in TESTED_RELEASES:
        return
    native = _native.Socket
    if cls.__module__ == "zmq.sugar.socket":
        replace(
            cls,
            send=native.send,
            send_multipart=native._send_multipart,
            recv_multipart=native._recv_multipart,
            poll=poll,
        )
        return
    from . import _futures

    replace(
        cls,
        suffix="_async",
        send=native._send_async,
        send_multipart=native._send_multipart_async,
        recv=native._recv_async,
        recv_multipart=native._recv_multipart_async,
        _deserialize=_futures.deserialize,
    )
    replace(cls._poller_class, poll=_futures.poll)
    cls._loop_binding = None
    cls._add_recv_event = _futures.queue_receive
    cls._add_send_event = _futures.queue_send
    cls._handle_events = _futures.serve_descriptor
    cls._schedule_remaining_events = _futures.serve_soon


def replace(cls: type, suffix: str = "", **methods: object) -> None:
    """pyzmq's ``name`` lives on as ``_plain_name``, for the cases that ours leaves to it."""
    for name, method in methods.items():
        setattr(cls, f"_plain_{name.lstrip('_')}{suffix}", getattr(cls, name))
        setattr(cls, name, method)


def poll(self: Any, timeout: float | None = None, flags: int = POLLIN) -> int:
    """Waits up to `timeout` milliseconds for any of the events, and returns those that happened."""
    if self._poller_class is not zmq.Poller or self._is_closed() or not flags:
        return int(self._plain_poll(timeout, flags))
    return int(self._poll(flags, -1 if timeout is None or timeout < 0 else int(timeout)))
