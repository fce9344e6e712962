"""Measures every process that /proc shows. Each run has a process namespace of its own."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# What a process has mapped shows which library it runs on.
SIGNS = {
    "zestmq": ("/zestmq/_native", "/prefix/lib/libzmq.so"),
    "libzmq": ("/pyzmq.libs/libzmq", "-linux-gnu/libzmq.so"),
}


def read_all(name: str) -> list[str]:
    return [path.read_text() for path in Path("/proc").glob(f"[0-9]*/{name}")]


def cpu_seconds() -> float:
    # After the command's name, these are the user and system times, and those of ended children.
    times = (stat.rpartition(")")[2].split()[11:15] for stat in read_all("stat"))
    return sum(int(ticks) for four in times for ticks in four) / os.sysconf("SC_CLK_TCK")


def peak_mib() -> float:
    lines = (line for status in read_all("status") for line in status.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def libraries() -> list[str]:
    maps = "".join(read_all("maps"))
    return [library for library, signs in SIGNS.items() if any(sign in maps for sign in signs)]


@contextmanager
def measured() -> Iterator[None]:
    """Writes the block's figures to result.json. The application must outlive the block."""
    cpu, start = cpu_seconds(), time.monotonic()
    yield
    result = {
        "wall": time.monotonic() - start,
        "cpu": cpu_seconds() - cpu,
        "memory": peak_mib(),
        "libraries": libraries(),
    }
    Path("result.json").write_text(json.dumps(result))
