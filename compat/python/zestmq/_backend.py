"""What pyzmq asks of a backend, beside `_native`'s functions. ``import zmq`` imports it."""

from __future__ import annotations

import atexit
import contextlib
import errno
import sys
import weakref
from typing import Any

import zmq
from zmq.constants import EVENT_ALL, FD, LINGER, ROUTING_ID, SocketOption
from zmq.error import ZMQError

from . import ALLOWED_ORIGINS, _native
from ._methods import replace_methods
from ._tracking import StopAfterExitHandlers

IPC_PATH_MAX_LEN = 103 if sys.platform == "darwin" else 107
PYZMQ_DRAFT_API = True

# The sizes of options, in bytes.
_INT, _INT64, _LONGEST_VALUE = 4, 8, 255
# Any other option is an int.
_BYTES_OPTIONS = {ALLOWED_ORIGINS, *(it for it in SocketOption if it._opt_type.name == "bytes")}
# A descriptor is as wide as a pointer on Windows, and a larger buffer suits it everywhere.
_INT64_OPTIONS = {FD, *(it for it in SocketOption if it._opt_type.name == "int64")}

atexit.register(StopAfterExitHandlers())


def _text(value: str | bytes, what: str) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {value!r}")
    return value


def _expect(kind: type, option: int, value: object) -> None:
    # The value is left out, since it may be a secret.
    if not isinstance(value, kind):
        name = getattr(option, "name", option)
        hint = ": use setsockopt_string" if kind is bytes and isinstance(value, str) else ""
        raise TypeError(f"Option {name} takes {kind.__name__}, not {type(value).__name__}{hint}")


def _pack(size: int, number: int) -> bytes:
    return number.to_bytes(size, sys.byteorder, signed=True)


class Context(_native.Context):
    closed = True

    def __init__(self, io_threads: int = 1, shadow: int = 0) -> None:
        if shadow:
            self._join(shadow)
        else:
            self._open(io_threads)
        self.closed = False

    @property
    def underlying(self) -> int:
        """The number that ``shadow=`` takes. It is no pointer for another libzmq."""
        return 0 if self.closed else self._address()

    def term(self) -> None:
        """Fails blocked calls, and waits until every socket is closed and has lingered."""
        if not self.closed:
            try:
                self._terminate()
            finally:
                # After Ctrl-C, the program's end must not wait again.
                self.closed = True

    def get(self, option: int) -> int:
        """Reads an option of the context."""
        self._require_open()
        return self._option(option)

    def set(self, option: int, optval: int) -> None:
        """Sets an option of the context."""
        self._require_open()
        _expect(int, option, optval)
        self._set_option(option, optval)

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("The context has been terminated")


class Socket(_native.Socket):
    context: Any = None
    copy_threshold = 0
    _closed = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        replace_methods(cls)

    def __init__(
        self,
        context: Context | None = None,
        socket_type: int = -1,
        shadow: int = 0,
        copy_threshold: int | None = None,
    ) -> None:
        self.context = context
        self.copy_threshold = zmq.COPY_THRESHOLD if copy_threshold is None else copy_threshold
        if shadow:
            self._join(shadow)
        elif context is None or socket_type < 0:
            raise TypeError("A socket needs a context and a socket type")
        elif context.closed:
            raise ZMQError(errno.EFAULT)
        else:
            self._open(context, socket_type)

    @property
    def underlying(self) -> int:
        """The number that ``shadow=`` takes. It is no pointer for another libzmq."""
        return 0 if self._closed else self._address()

    @property
    def closed(self) -> bool:
        """Whether it has been closed, through this object or a shadow."""
        if not self._closed and self._is_closed():
            self._closed = True
        return self._closed

    def close(self, linger: int | None = None) -> None:
        """Closes at once. Queued messages linger in the background, for that many milliseconds."""
        if self.closed or self._is_inherited():
            return
        if linger is not None:
            with contextlib.suppress(ZMQError):
                self._set_option(LINGER, _pack(_INT, int(linger)))
        self._close()
        self._closed = True

    def get(self, option: int) -> int | bytes:
        """Reads an option."""
        if option in _BYTES_OPTIONS:
            return self._option(option, _LONGEST_VALUE, option != ROUTING_ID)
        if option in _INT64_OPTIONS:
            return int.from_bytes(self._option(option, _INT64, False), sys.byteorder, signed=True)
        return self._number(option)

    def set(self, option: int, optval: Any) -> None:
        """Sets an option."""
        if option in _BYTES_OPTIONS:
            _expect(bytes, option, optval)
        else:
            _expect(int, option, optval)
            optval = _pack(_INT64 if option in _INT64_OPTIONS else _INT, optval)
        self._set_option(option, optval)

    def bind(self, addr: str | bytes) -> None:
        """Listens on an endpoint."""
        endpoint = _text(addr, "An endpoint")
        try:
            self._bind(endpoint)
        except ZMQError as error:
            # Programs and pyzmq's tests match on these words.
            path = endpoint.partition("://")[2]
            if error.errno == errno.ENAMETOOLONG:
                error.strerror = f'ipc path "{path}" is longer than {IPC_PATH_MAX_LEN} characters'
            elif error.errno == errno.ENOENT:
                error.strerror += f' for ipc path "{path}".'
            raise

    def connect(self, addr: str | bytes) -> None:
        """Dials an endpoint in the background."""
        self._connect(_text(addr, "An endpoint"))

    def unbind(self, addr: str | bytes) -> None:
        """Undoes a bind."""
        self._detach(_text(addr, "An endpoint"))

    def disconnect(self, addr: str | bytes) -> None:
        """Undoes a connect."""
        self._detach(_text(addr, "An endpoint"))

    def monitor(self, addr: str | bytes | None, events: int = EVENT_ALL) -> None:
        """Reports events on an inproc PAIR, or with None stops."""
        self._monitor(None if addr is None else _text(addr, "An endpoint"), events)

    def join(self, group: str | bytes) -> None:
        """Has a DISH receive a group."""
        self._change_group(_text(group, "A group"), True)

    def leave(self, group: str | bytes) -> None:
        """Undoes a join."""
        self._change_group(_text(group, "A group"), False)

    def connect_peer(self, addr: str | bytes) -> int:
        """Has a PEER dial an endpoint, and returns a routing id that can be sent to at once."""
        return self._connect_peer(_text(addr, "An endpoint"))


class Frame(_native.Frame):
    tracker: Any = None
    _view: Any = None

    @property
    def buffer(self) -> memoryview:
        """A view of the content, without a copy."""
        # Held weakly, since the view holds the frame.
        view = self._view() if self._view else None
        if view is None:
            view = memoryview(self)
            vars(self)["_view"] = weakref.ref(view)
        return view

    def fast_copy(self) -> Frame:
        """Another frame of the same memory and tracker."""
        copy = Frame()
        copy._share(self)
        copy.tracker = self.tracker
        return copy

    __copy__ = fast_copy

    def get(self, option: int | str | bytes) -> int | str:
        """Reads a numbered property, or a named one of the sender's such as "User-Id"."""
        if isinstance(option, int):
            return self._number(option)
        name = _text(option, "A property")
        if name == "routing_id":
            if routing_id := self._routing_id():
                return routing_id
            raise ZMQError(errno.EINVAL)
        return str(self._group() if name == "group" else self._property(name), "utf-8")

    def set(self, option: int | str, value: Any) -> None:
        """Sets "routing_id" or "group"."""
        if option == "routing_id":
            self._set_routing_id(value)
        elif option == "group":
            self._set_group(_text(value, "A group"))
        else:
            raise ZMQError(errno.EINVAL)


Message = Frame


def proxy(frontend: Socket, backend: Socket, capture: Socket | None = None) -> int:
    """Forwards messages both ways until an error, such as the context's end."""
    return _native.proxy_steerable(frontend, backend, capture)


def monitored_queue(
    in_socket: Socket,
    out_socket: Socket,
    mon_socket: Socket,
    in_prefix: bytes = b"in",
    out_prefix: bytes = b"out",
) -> int:
    """Like `proxy`. `mon_socket` gets each message after the prefix of the socket that it came to.

    Between two ROUTERs, a sender names the receiver in its first frame.
    """
    return _native.monitored_queue(in_socket, out_socket, mon_socket, in_prefix, out_prefix)
