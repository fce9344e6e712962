"""Puts native methods in the place of pyzmq's, which is where most of a message's time goes."""

from __future__ import annotations

import functools
from collections.abc import Callable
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
    if cls.__module__ == "zmq.sugar.socket":
        replace(
            cls,
            send="send",
            send_multipart="_send_multipart",
            recv_multipart="_recv_multipart",
            poll=poll,
        )
        return
    from . import _futures

    replace(
        cls,
        suffix="_async",
        send="_send_async",
        send_multipart="_send_multipart_async",
        recv="_recv_async",
        recv_multipart="_recv_multipart_async",
        _deserialize=_futures.deserialize,
        _add_recv_event=_futures.queue_receive,
        _add_send_event=_futures.queue_send,
        _handle_events=_futures.serve_descriptor,
        _schedule_remaining_events=_futures.serve_soon,
    )
    replace(cls._poller_class, poll=_futures.poll)
    cls._loop_binding = None


def replace(cls: type, suffix: str = "", **methods: str | Callable[..., Any]) -> None:
    """Each method is a function, or the name of a native one. It gets pyzmq's name and docstring.

    pyzmq's ``name`` lives on as ``_plain_name``, for the cases that ours leaves to it.
    """
    for name, method in methods.items():
        plain = getattr(cls, name)
        setattr(cls, f"_plain_{name.lstrip('_')}{suffix}", plain)
        if isinstance(method, str):
            # A built-in method's signature is the head of its docstring.
            signature = getattr(_native.Socket, method).__text_signature__
            doc = f"{name}{signature}\n--\n\n{plain.__doc__ or ''}"
            setattr(cls, name, _native.method_as(method, cls, name, doc))
        else:
            setattr(cls, name, functools.update_wrapper(method, plain))


def poll(self: Any, timeout: float | None = None, flags: int = POLLIN) -> int:
    """Waits up to `timeout` milliseconds for any of the events, and returns those that happened."""
    if self._poller_class is not zmq.Poller or self._is_closed() or not flags:
        return int(self._plain_poll(timeout, flags))
    return int(self._poll(flags, -1 if timeout is None or timeout < 0 else int(timeout)))
