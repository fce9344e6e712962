"""What a PULL socket costs while its peers say nothing. The harness plays the peers.

They begin a session with a socket that offers one.
"""

import ctypes
import os
import resource
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from . import Failed
from .cell import IDLE_CPU, IDLE_MEMORY, Cell
from .drivers import Driver
from .process import started, unused_endpoint
from .results import Sample

SETTLE_SECONDS = 0.25
GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x01NULL").ljust(64, b"\0")
READY = b"\x05READY\x0bSocket-Type\0\0\0\x04PUSH\x08X-Zestmq\0\0\0\x011"


def resident_kib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1024


def cpu_micros_per_second(pid: int, seconds: float) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise Failed("has no CPU clock")
    before = time.clock_gettime_ns(clock.value)
    time.sleep(seconds)
    return (time.clock_gettime_ns(clock.value) - before) / 1000 / seconds


def shake_hands(peer: socket.socket) -> None:
    peer.sendall(GREETING + bytes([4, len(READY)]) + READY)
    answer = b""
    while b"READY" not in answer:
        if not (more := peer.recv(256)):
            raise Failed("closed a connection during the handshake")
        answer += more
    if b"X-Zestmq" in answer:
        resume = b"\x06RESUME" + bytes(8) + os.urandom(16)
        peer.sendall(bytes([4, len(resume)]) + resume)


def run(cell: Cell, driver: Driver, mode: str, seconds: float, timeout: float) -> Sample:
    """Measures after each of `cell.width` peers has sent one message."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    words, environment = driver.invocation(cell, mode)
    frame, messages = bytes([0, cell.size]) + bytes(cell.size), cell.width + 1
    try:
        with unused_endpoint("tcp") as endpoint, ExitStack() as stack:
            words += map(str, ("pull", endpoint.address, cell.size, messages, 1))
            pull = stack.enter_context(started(words, environment))
            endpoint.wait_for(pull, timeout)
            time.sleep(SETTLE_SECONDS)
            unconnected = resident_kib(pull.pid)

            address, peers = ("127.0.0.1", int(endpoint.address.rpartition(":")[2])), []
            for _ in range(cell.width):
                peers.append(stack.enter_context(socket.create_connection(address, timeout)))
                shake_hands(peers[-1])
            for peer in peers:
                peer.sendall(frame)
            time.sleep(SETTLE_SECONDS)
            if IDLE_MEMORY in cell.metrics:
                sample = {IDLE_MEMORY.key: (resident_kib(pull.pid) - unconnected) / cell.width}
            else:
                sample = {IDLE_CPU.key: cpu_micros_per_second(pull.pid, 2 * seconds)}

            # One more message ends the driver, whose report shows that it had all the others.
            peers[0].sendall(frame)
            printed, _ = pull.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise Failed(f"pull not finished in {timeout:g} s") from None
    except OSError as error:
        raise Failed(f"a connection failed: {error}") from error
    if printed.split()[1:] != [b"%d" % messages]:
        raise Failed(f"printed {printed[:80]!r} after {messages} messages")
    return sample
