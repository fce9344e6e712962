"""A process that can start no more threads."""

import pytest

# The wheel aborts.
pytestmark = [pytest.mark.ours, pytest.mark.linux]

# Root is exempt from the limit on threads, but not from one on the memory for their stacks.
PRELUDE = """
import os, resource, zmq
STACK = 1 << 30
os.environ["RUST_MIN_STACK"] = str(STACK)

def allow_threads(count):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + count * STACK + STACK // 2, -1))
"""


@pytest.mark.parametrize(("io_threads", "allowed"), [(1, 0), (2, 0), (2, 1)])
def test_a_context_fails_quietly_and_recovers(programs, io_threads, allowed):
    output = programs.run(f"""{PRELUDE}
context = zmq.Context({io_threads})
allow_threads({allowed})
try:
    context.socket(zmq.PULL)
except zmq.Again:
    print("refused")
allow_threads(8)
context.socket(zmq.PULL).close()
""")
    assert output == "refused"


def test_a_buffer_is_copied_when_no_thread_could_return_it(programs):
    output = programs.run(f"""{PRELUDE}
context = zmq.Context()
pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
pull.bind("inproc://a"), push.connect("inproc://a")
allow_threads(0)
data = bytearray(1 << 20)
push.send(data, copy=False, track=True).wait()
data[0] = 1
print(pull.recv() == bytes(1 << 20))
""")
    assert output == "True"
