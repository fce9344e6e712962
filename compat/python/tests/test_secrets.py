"""Copies of secrets that are freed without being wiped."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.ours, pytest.mark.linux]


def heap_of(process):
    start, end = re.search(
        r"(\w+)-(\w+) .*\[heap\]", Path(f"/proc/{process.pid}/maps").read_text()
    ).groups()
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        memory.seek(int(start, 16))
        return memory.read(int(end, 16) - int(start, 16))


@pytest.mark.parametrize(
    "call",
    [
        "zmq.curve_keypair()[1]",
        "(zmq.curve_public(secret), secret)[1]",
        "password()",
    ],
)
def test_no_copy_of_a_secret_is_left_in_the_heap(programs, call):
    # Python keeps its own small objects elsewhere.
    process = programs.start(f"""
        import os, zmq
        secret = zmq.curve_keypair()[1]
        socket = zmq.Context().socket(zmq.PULL)

        def password():
            socket.plain_password = secret
            read, socket.plain_password = socket.plain_password, b"another"
            return read

        os.write(1, {call} + b"\\n")
        os.read(0, 1)
    """)
    key = process.stdout.readline().strip().encode()
    # The allocator writes over the start of what is freed.
    assert len(key) == 40 and key[16:] not in heap_of(process)
