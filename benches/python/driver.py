"""One pyzmq program for every Python library. LIBRARY names the module that stands for zmq.

MODE: `asyncio`; `frames`, for three in a message; `no-copy`; `hwm=N`; `shm`, in place of ipc.
Each message is compared whole with the one that is due. With `age`, `work=MICROSECONDS` and
`burst=N` it carries the time of its send instead, as in ../work/main.rs. With `wheel-ends`, only a
proxy runs on the library, and the other roles on pyzmq's wheel.
"""

import asyncio
import importlib
import importlib.metadata
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

LIBRARY = os.environ.get("LIBRARY", "zmq")
MODE = dict(word.partition("=")[::2] for word in os.environ.get("MODE", "").split(","))
if "wheel-ends" in MODE and sys.argv[1] != "proxy":
    os.environ["PYZMQ_BACKEND"] = "zmq.backend.cython"
zmq: Any = importlib.import_module(LIBRARY)


def messages(size: int, count: int) -> Iterator[Any]:
    bodies = [bytes([n]) * size for n in range(251 if size < 4096 else 7)]
    ring = [[b"topic/" + it[:6], it[:40], it] for it in bodies] if "frames" in MODE else bodies
    return itertools.islice(itertools.cycle(ring), count)


def calls(socket: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if "frames" in MODE:
        return socket.send_multipart, socket.recv_multipart
    return socket.send, socket.recv


def report_rate(start: float, count: int) -> None:
    print((count - 1) / (time.perf_counter() - start), count)


def report_latency(laps: list[float]) -> None:
    laps = sorted(laps[len(laps) // 10 :])
    print(laps[len(laps) // 2] * 1e6, laps[len(laps) * 99 // 100] * 1e6)


def stamped(size: int, count: int) -> Iterator[bytes]:
    """Computes before each burst. The first message is not measured, and makes the connection."""
    yield bytes(size)
    for index in range(count):
        if index % int(MODE["burst"]) == 0:
            end = time.perf_counter() + int(MODE["work"]) / 1e6
            while time.perf_counter() < end:
                pass
        yield time.time_ns().to_bytes(8, "little").ljust(size)


def age(message: bytes) -> float:
    return (time.time_ns() - int.from_bytes(message[:8], "little")) / 1e9


def run(role: str, socket: Any, due: Iterator[Any], count: int) -> None:
    send, recv = calls(socket)
    match role:
        case "push" if "no-copy" in MODE:
            for message in due:
                send(message, copy=False)
        case "push":
            for message in due:
                send(message)
        case "pull" if "age" in MODE:
            recv()
            report_latency([age(recv()) for _ in range(count)])
        case "pull":
            assert recv() == next(due)
            start = time.perf_counter()
            if "no-copy" in MODE:
                for message in due:
                    frame = recv(copy=False)
                    # Comparing a memoryview with == goes byte by byte.
                    assert len(frame) == len(message) and message.startswith(frame.buffer)
            for message in due:
                assert recv() == message
            report_rate(start, count)
        case "rep":
            for _ in due:
                send(recv())
        case "req":
            laps = []
            for message in due:
                start = time.perf_counter()
                send(message)
                assert recv() == message
                laps.append(time.perf_counter() - start)
            report_latency(laps)


async def run_async(role: str, socket: Any, due: Iterator[Any], count: int) -> None:
    send, recv = calls(socket)
    match role:
        case "push":
            for message in due:
                await send(message)
        case "pull" if "age" in MODE:
            await recv()
            report_latency([age(await recv()) for _ in range(count)])
        case "pull":
            assert await recv() == next(due)
            start = time.perf_counter()
            for message in due:
                assert await recv() == message
            report_rate(start, count)
        case "rep":
            for _ in due:
                await send(await recv())
        case "req":
            laps = []
            for message in due:
                start = time.perf_counter()
                await send(message)
                assert await recv() == message
                laps.append(time.perf_counter() - start)
            report_latency(laps)


def attach(role: str, endpoint: str) -> Any:
    package = importlib.import_module(f"{LIBRARY}.asyncio") if "asyncio" in MODE else zmq
    socket = package.Context.instance().socket(getattr(zmq, role.upper()))
    if "hwm" in MODE:
        socket.sndhwm = socket.rcvhwm = int(MODE["hwm"])
    if "shm" in MODE:
        endpoint = endpoint.replace("ipc:", "shm:")
    (socket.bind if role in ("pull", "rep") else socket.connect)(endpoint)
    return socket


def relay(front: str, back: str) -> None:
    """Prints the CPU time that starting took, which the harness leaves out."""
    print(time.process_time(), flush=True)
    sockets = attach("pull", front), attach("push", back)
    threading.Thread(target=zmq.proxy, args=sockets).start()
    sys.stdin.read()
    os._exit(0)


def main(role: str, endpoint: str, size: int, count: int) -> None:
    socket = attach(role, endpoint)
    due = (stamped if "age" in MODE else messages)(size, count)
    if "asyncio" in MODE:
        asyncio.run(run_async(role, socket, due, count))
    else:
        run(role, socket, due, count)
    if role in ("push", "rep"):
        sys.stdin.read()
    socket.close(linger=0)


if __name__ == "__main__":
    if sys.argv[1] == "--version":
        name = "zestmq" if zmq.has("zestmq") else "pyzmq" if LIBRARY == "zmq" else LIBRARY
        print(name, importlib.metadata.version(name))
    elif sys.argv[1] == "proxy":
        relay(*sys.argv[2].split(","))
    else:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
