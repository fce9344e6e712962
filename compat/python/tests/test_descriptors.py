"""What is left after `term`. A daemon may close every descriptor next, and reuse their numbers."""

import textwrap

import pytest

# The wheel keeps some, for its thread that releases buffers, and lacks the draft sockets.
pytestmark = [pytest.mark.ours, pytest.mark.linux]

PRELUDE = """
import asyncio, contextlib, gc, os, signal, sys, threading, time, zmq, zmq.asyncio
from pathlib import Path

def descriptors():
    return sorted(os.listdir("/proc/self/fd"))

def link(bound, dialling, endpoint="tcp://127.0.0.1:*"):
    ends = context.socket(bound), context.socket(dialling)
    ends[1].connect(ends[0].bind(endpoint).addr)
    return ends

def wait_in_a_thread(call):
    def wait():
        with contextlib.suppress(zmq.ZMQError):
            call()
        threading.Event().wait()
    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    while "poll" not in Path(f"/proc/self/task/{thread.native_id}/wchan").read_text():
        time.sleep(0.001)

before = descriptors()
context = zmq.Context()
"""

# Each leaves its objects in variables, so that nothing depends on their being collected.
USES = {
    "poller": """
        pull, push = link(zmq.PULL, zmq.PUSH)
        poller = zmq.Poller()
        poller.register(pull), poller.poll(1), push.send(b""), poller.poll()
    """,
    "server": """
        server, client = link(zmq.SERVER, zmq.CLIENT)
        server.poll(1)
    """,
    "waiting threads": """
        server, client = link(zmq.SERVER, zmq.CLIENT)
        pull, push = link(zmq.PULL, zmq.PUSH)
        ends = [context.socket(zmq.PAIR) for _ in range(3)]
        for call in server.recv, server.poll, pull.recv, lambda: zmq.proxy(*ends):
            wait_in_a_thread(call)
        # They cannot have the GIL before the descriptors are counted.
        sys.setswitchinterval(1000)
    """,
    "frames and trackers": """
        kept = []
        for endpoint in "tcp://127.0.0.1:*", "ipc://a", "shm://b", "inproc://c":
            pull, push = link(zmq.PULL, zmq.PUSH, endpoint)
            for _ in range(3):
                kept += push.send(bytes(1 << 20), copy=False, track=True), pull.recv(copy=False)
    """,
    "a frame of the sender's shared memory": """
        pull, push = link(zmq.PULL, zmq.PUSH, "shm://a")
        push.send(bytes(1 << 20)), pull.recv()
        near = context.socket(zmq.PULL)
        near.bind("inproc://near"), push.connect("inproc://near")
        push.send(bytes(1 << 20)), push.send(bytes(1 << 20))
        kept = near.recv(copy=False)
    """,
    "monitor and unanswered calls": """
        push = context.socket(zmq.PUSH)
        monitor = push.get_monitor_socket()
        push.connect("inproc://nobody"), push.connect("ipc://nobody"), push.send(b"")
    """,
    "curve on several threads": """
        context.set(zmq.IO_THREADS, 3)
        pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        push.curve_serverkey, pull.curve_secretkey = zmq.curve_keypair()
        push.curve_publickey, push.curve_secretkey = zmq.curve_keypair()
        pull.curve_server = True
        push.connect(f"tcp://localhost:{pull.bind_to_random_port('tcp://127.0.0.1')}")
        push.send(bytes(1 << 20)), pull.recv()
    """,
    "asyncio": """
        pull, push = link(zmq.PULL, zmq.PUSH)
        async def main():
            future = zmq.asyncio.Socket(pull).recv()
            push.send(b"")
            await future
            return future
        future = asyncio.run(main())
    """,
}


@pytest.mark.parametrize(
    "use",
    [pytest.param(it, marks=pytest.mark.gil) if it == "waiting threads" else it for it in USES],
)
def test_term_leaves_no_descriptor(programs, use):
    programs.run(f"""{PRELUDE}{textwrap.dedent(USES[use])}
context.destroy(0)
assert descriptors() == before, descriptors()
""")


@pytest.mark.parametrize("socket_type", ["PULL", "SERVER"])
def test_a_signal_handler_can_end_the_context_of_the_call_that_it_interrupts(programs, socket_type):
    output = programs.run(f"""{PRELUDE}
def end(*_):
    signal.setitimer(signal.ITIMER_REAL, 0)
    context.destroy(0)
    print(descriptors() == before)
socket = context.socket(zmq.{socket_type})
signal.signal(signal.SIGALRM, end)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    socket.recv()
except zmq.ZMQError as error:
    print(error.errno == zmq.ENOTSOCK)
""")
    assert output.split() == ["True", "True"]


@pytest.mark.parametrize("parent", ["context.destroy(0)", "server.close(), client.close()", ""])
def test_a_forked_daemon_keeps_its_files(programs, parent):
    programs.run(f"""{PRELUDE}
server, client = link(zmq.SERVER, zmq.CLIENT)
server.poll(1)
{parent}
if os.fork():
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
os.closerange(3, 1024)
files = [os.open("log", os.O_WRONLY | os.O_CREAT) for _ in range(50)]
context.destroy(0)
del context, server, client
gc.collect()
with zmq.Context() as context, context.socket(zmq.SERVER) as server:
    server.poll(1)
assert all(os.path.samestat(os.fstat(file), os.stat("log")) for file in files)
assert os.path.getsize("log") == 0
""")


def test_term_in_a_child_ends_what_the_child_started(programs):
    output = programs.run(f"""{PRELUDE}
pull = context.socket(zmq.PULL)
endpoint = pull.bind("tcp://127.0.0.1:*").addr
if os.fork() == 0:
    before = descriptors()
    with context.socket(zmq.PUSH) as push:
        push.connect(endpoint)
        push.send(b"last words")
    context.term()
    os._exit(descriptors() != before)
assert os.wait()[1] == 0
print(pull.recv())
""")
    assert output == "b'last words'"


def test_term_in_a_child_does_not_wait_for_its_open_sockets(programs):
    programs.run(f"""{PRELUDE}
if os.fork() == 0:
    push = context.socket(zmq.PUSH)
    context.term()
    os._exit(0)
assert os.wait()[1] == 0
""")
