"""A backend for pyzmq: programs keep their ``import zmq``, and run on zestmq.

Choose it with ``PYZMQ_BACKEND=zestmq``, with ``python -m zestmq``, or with `install`.
"""

from __future__ import annotations

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _native
from ._stats import Count, Stats, stats

__all__ = ["ALLOWED_ORIGINS", "Count", "Stats", "install", "stats"]

ALLOWED_ORIGINS = 1000
"""A socket option: the web pages that may connect to later ``ws://`` and ``wss://`` binds, such as
``b"https://example.org,http://localhost:*"``. The default is pages from localhost."""

# What pyzmq reads from its backend.
_BACKEND = frozenset(
    {
        *("Context", "Socket", "Frame", "Message", "IPC_PATH_MAX_LEN", "PYZMQ_DRAFT_API"),
        *("proxy", "proxy_steerable", "monitored_queue", "zmq_poll", "has"),
        *("strerror", "zmq_errno", "zmq_version_info", "curve_keypair", "curve_public"),
    }
)


def install() -> None:
    """Makes zestmq pyzmq's backend in this process. Call it before ``import zmq``.

    Unlike ``PYZMQ_BACKEND``, it is not passed on to programs that this one starts, whose
    environments may lack zestmq. It does nothing if zestmq is the backend already.

    Raises:
        RuntimeError: pyzmq has loaded another backend, or ``PYZMQ_BACKEND`` names one.
    """
    if loaded := sys.modules.get("zmq.backend"):
        if not loaded.has("zestmq"):
            raise RuntimeError(
                "zestmq.install() is too late: zmq has been imported, and has loaded libzmq. "
                "Call it before anything imports zmq, or start with `python -m zestmq`."
            )
        return
    named = os.environ.get("PYZMQ_BACKEND", __name__)
    if named != __name__:
        raise RuntimeError(f"zestmq.install() cannot overrule PYZMQ_BACKEND={named}: unset it")
    # pyzmq imports this name, and import looks here first.
    sys.modules["zmq.backend.cython"] = sys.modules[__name__]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # The backend imports zmq, which `import zestmq` must not.
        if name not in _BACKEND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        importlib.import_module("zmq")
        backend = importlib.import_module("zestmq._backend")
        return getattr(backend if hasattr(backend, name) else _native, name)
