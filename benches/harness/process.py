"""Endpoints on this host, and the driver processes that use them."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import Failed

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Endpoint:
    address: str
    is_listening: Callable[[], bool]

    def wait_for(self, binder: Process, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self.is_listening():
            if binder.poll() is not None or time.monotonic() > deadline:
                raise Failed("never bound")
            time.sleep(0.002)


@contextmanager
def unused_endpoint(transport: str) -> Iterator[Endpoint]:
    if transport == "inproc":
        yield Endpoint("inproc://cell", lambda: True)
        return
    if transport == "ipc":
        with tempfile.TemporaryDirectory() as folder:
            yield Endpoint(f"ipc://{folder}/socket", Path(folder, "socket").exists)
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Dialling to find out would use up the one connection that some drivers accept.
    listening = f":{port:04X} 00000000:0000 0A"
    yield Endpoint(
        f"tcp://127.0.0.1:{port}", lambda: listening in Path("/proc/net/tcp").read_text()
    )


@contextmanager
def started(words: list[str], environment: dict[str, str]) -> Iterator[Process]:
    """Runs a command in a process group of its own, which does not outlive the block."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words, env=environment, stdin=pipe, stdout=pipe, process_group=0
    ) as child:
        try:
            yield child
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def busy(count: int) -> Iterator[list[Process]]:
    """Processes that always want a CPU. They also end if this one is killed."""
    loop = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    with ExitStack() as stack:
        yield [stack.enter_context(started(loop, dict(os.environ))) for _ in range(count)]
