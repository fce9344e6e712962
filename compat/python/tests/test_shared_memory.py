"""A receiver over shm:// that is short of descriptors."""

import subprocess
import sys

import pytest
import zmq

pytestmark = [pytest.mark.ours, pytest.mark.linux]

COUNT, SIZE = 12, 4 << 20

RECEIVER = f"""
import os, resource, sys, zmq

pull = zmq.Context().socket(zmq.PULL)
pull.connect(sys.argv[1])
pull.recv()
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
files = []
try:
    while True:
        files.append(os.dup(0))
except OSError:
    pass
spare = int(sys.argv[2])
for file in files[:spare]:
    os.close(file)
print(flush=True)
kept = [pull.recv(copy=False) for _ in range({COUNT})]
assert all(frame.bytes == bytes([n]) * {SIZE} for n, frame in enumerate(kept))
for _ in range(spare):
    os.dup(0)
"""


@pytest.mark.parametrize("spare", [0, 2])
def test_every_frame_arrives_and_none_keeps_a_descriptor(context, spare):
    push = context.socket(zmq.PUSH)
    push.bind("shm://*")
    command = [sys.executable, "-c", RECEIVER, push.last_endpoint.decode(), str(spare)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as receiver:
        try:
            push.send(b"connected")
            receiver.stdout.readline()
            for n in range(COUNT):
                push.send(bytes([n]) * SIZE)
            assert receiver.wait(60) == 0
        finally:
            receiver.kill()
