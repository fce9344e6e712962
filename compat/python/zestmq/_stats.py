"""A socket's counters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

from . import _native

if TYPE_CHECKING:
    import zmq


class Count(TypedDict):
    """Some messages, and the bytes of their frames."""

    messages: int
    bytes: int


class Stats(TypedDict):
    """A socket's traffic at one instant. Later releases may add keys.

    Always, accepted = sent + dropped + queued. A publish counts once for each matching subscriber.
    """

    accepted: Count
    """What sends have accepted."""
    sent: Count
    """What was written to the kernel, or handed to an inproc peer."""
    queued: Count
    """What still waits to be written."""
    dropped: dict[str, Count]
    """What was accepted and will never be sent, by reason, such as "hwm"."""
    unmatched: Count
    """What was published to nobody."""
    received: Count
    """What has arrived, read or not."""
    unread: Count
    """What waits for the program."""
    discarded: dict[str, Count]
    """What arrived and will never be read, by reason."""
    pending: dict[str, int]
    """The "messages" that were sent, and that a zestmq peer has yet to confirm."""
    unconfirmed: dict[str, int]
    """The "messages" that it never will. It may have taken them or not."""
    returned: dict[str, int]
    """The "messages" that were unread at a close, and were left to their zestmq sender."""
    missed: dict[str, dict[str, int]]
    """On a subscriber: the "messages" that its zestmq publishers say it missed, by reason."""
    kept: dict[str, int]
    """The "bytes" in copies of pending messages."""
    absent: dict[str, int]
    """The "peers" that may still resume their session, and the "bytes" that are held for them."""


def stats(socket: zmq.Socket[Any]) -> Stats:
    """Returns the counters of an open socket. It does not block, and any thread may call it.

    Raises:
        TypeError: The socket does not run on zestmq.
        zmq.ZMQError: It is closed.
    """
    candidate: object = socket
    if not isinstance(candidate, _native.Socket):
        raise TypeError(
            f"{socket!r} is not a socket that runs on zestmq: set PYZMQ_BACKEND=zestmq, "
            "or call zestmq.install() before zmq is imported"
        )
    return candidate._stats()  # type: ignore[return-value]
