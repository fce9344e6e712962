"""One writer sends pickled objects to WIDTH reader processes, which check each one.

They go from XPUB to SUB or, if VLLM_WHEEL names vLLM's wheel, through the ring in its
`shm_broadcast.py`. MODE: `pause=MICROSECONDS` before each message;
`silence=SECONDS` before the last, to report the readers' CPU time in it instead of the ages.
"""

import importlib
import importlib.metadata
import logging
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

MODE = dict(word.partition("=")[::2] for word in os.environ.get("MODE", "").split(","))
VLLM_WHEEL = os.environ.get("VLLM_WHEEL")
zmq: Any = importlib.import_module("zmq")


def load_ring(wheel: str, endpoint: str) -> Any:
    """vLLM's module, unchanged. What it calls for each message is real, and the rest is stubbed."""
    stubs = {
        "torch": MagicMock(),
        "torch.distributed": MagicMock(),
        "vllm.envs": MagicMock(VLLM_USE_SPINLOOP_EXT=False, VLLM_RINGBUFFER_WARNING_INTERVAL=60),
        "vllm.distributed.utils": MagicMock(sched_yield=os.sched_yield),
        "vllm.logger": MagicMock(init_logger=logging.getLogger),
        "vllm.platforms": MagicMock(),
        "vllm.utils.cpu_resource_utils": MagicMock(),
        "vllm.utils.network_utils": MagicMock(
            get_open_zmq_ipc_path=lambda: f"{endpoint}-{uuid.uuid4().hex}",
            get_open_zmq_inproc_path=lambda: f"inproc://{uuid.uuid4().hex}",
        ),
    }
    sys.modules.update(stubs, vllm=MagicMock(envs=stubs["vllm.envs"]))
    sys.path.append(f"{wheel}/vllm/distributed/device_communicators")
    return importlib.import_module("shm_broadcast")


def handle_file(endpoint: str) -> Path:
    return Path(endpoint.removeprefix("ipc://"))


def open_writer(endpoint: str, readers: int) -> Callable[[object], object]:
    """Returns once every reader is there."""
    if VLLM_WHEEL:
        queue = load_ring(VLLM_WHEEL, endpoint).MessageQueue(readers, readers)
        # The harness starts the readers as soon as the file exists, so it must appear whole.
        unfinished = handle_file(f"{endpoint}.new")
        unfinished.write_bytes(pickle.dumps(queue.export_handle()))
        unfinished.rename(handle_file(endpoint))
        queue.wait_until_ready()
        return partial(queue.enqueue)
    socket = zmq.Context.instance().socket(zmq.XPUB)
    socket.xpub_verbose = socket.xpub_nodrop = 1
    socket.bind(endpoint)
    for _ in range(readers):
        socket.recv()
    return partial(socket.send_pyobj)


def open_reader(endpoint: str, rank: int) -> Callable[[], Any]:
    if VLLM_WHEEL:
        ring = load_ring(VLLM_WHEEL, endpoint)
        handle = pickle.loads(handle_file(endpoint).read_bytes())
        queue = ring.MessageQueue.create_from_handle(handle, rank)
        queue.wait_until_ready()
        return partial(queue.dequeue, indefinite=True)
    socket = zmq.Context.instance().socket(zmq.SUB)
    socket.subscribe("")
    socket.connect(endpoint)
    return partial(socket.recv_pyobj)


def write(endpoint: str, size: int, count: int, readers: int) -> None:
    send, body = open_writer(endpoint, readers), bytes(size)
    pauses = [int(MODE["pause"]) / 1e6] * count
    if "silence" in MODE:
        pauses[-1] = int(MODE["silence"])
    # A reader that has finished takes the CPU to exit, so one more message tells it when it may.
    for number, pause in enumerate([*pauses, 0.05]):
        time.sleep(pause)
        send((number, time.perf_counter(), body))
    sys.stdin.read()


def read(endpoint: str, size: int, count: int, rank: int) -> tuple[list[float], float]:
    """The ages without the first tenth, and the CPU seconds spent waiting for the last message."""
    recv, due, ages, cpu = open_reader(endpoint, rank), bytes(size), [], 0.0
    for number in range(count):
        if number == count - 1:
            cpu = time.process_time()
        serial, sent, body = recv()
        ages.append(time.perf_counter() - sent)
        assert (serial, body) == (number, due)
    cpu = time.process_time() - cpu
    recv()
    return ages[count // 10 :], cpu


def report(endpoint: str, size: int, count: int, readers: int) -> None:
    with ProcessPoolExecutor(readers) as pool:
        outcomes = list(pool.map(partial(read, endpoint, size, count), range(readers)))
    if "silence" in MODE:
        print(sum(cpu for _, cpu in outcomes) * 1e6 / int(MODE["silence"]), count * readers)
    else:
        ages = sorted(age for own, _ in outcomes for age in own)
        print(ages[len(ages) // 2] * 1e6, ages[len(ages) * 99 // 100] * 1e6)


if __name__ == "__main__":
    if sys.argv[1] != "--version":
        {"pub": write, "sub": report}[sys.argv[1]](sys.argv[2], *map(int, sys.argv[3:]))
    elif VLLM_WHEEL:
        print("vLLM", Path(VLLM_WHEEL).name.split("-")[1])
    else:
        name = "zestmq" if zmq.has("zestmq") else "pyzmq"
        print(name, importlib.metadata.version(name))
