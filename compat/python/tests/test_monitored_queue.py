"""`zmq.devices.monitored_queue`, which carries ipyparallel's tasks and heartbeats."""

import contextlib
import ctypes
import threading

import pytest
import zmq
from zmq.devices import monitored_queue


@pytest.fixture
def queue(context):
    """Runs one between two bound sockets. Returns their endpoints, and the monitor's reader."""
    own, threads, readers = zmq.Context.shadow(context), [], []

    def run(*sockets, **prefixes):
        with contextlib.suppress(zmq.ContextTerminated):
            monitored_queue(*sockets, **prefixes)
        for socket in sockets:
            socket.close(0)

    def start(socket_type, endpoints=("inproc://in", "inproc://out"), options=(), **prefixes):
        ends, monitor = [own.socket(socket_type) for _ in endpoints], own.socket(zmq.PUSH)
        for end in ends:
            for option in options:
                end.set(*option)
        bound = [end.bind(endpoint).addr for end, endpoint in zip(ends, endpoints)]
        readers.append(reader := context.socket(zmq.PULL))
        reader.bind("inproc://monitor"), monitor.connect("inproc://monitor")
        threads.append(threading.Thread(target=run, args=(*ends, monitor), kwargs=prefixes))
        threads[-1].start()
        return *bound, reader

    yield start
    context.destroy(0)
    for thread in threads:
        thread.join()


def dealer(context, endpoint, name, hwm=1000):
    socket = context.socket(zmq.DEALER)
    socket.routing_id, socket.hwm = name, hwm
    socket.connect(endpoint)
    return socket


@pytest.mark.parametrize("prefixes", [{}, {"in_prefix": b"", "out_prefix": b"reply" * 1000}])
def test_copies_say_which_way_they_went(context, queue, prefixes):
    front, back, monitor = queue(zmq.DEALER, **prefixes)
    client, worker = dealer(context, front, b"client"), dealer(context, back, b"worker")
    client.send_multipart([b"task", b""])
    assert worker.recv_multipart() == [b"task", b""]
    worker.send(b"result")
    assert client.recv() == b"result"
    assert monitor.recv_multipart() == [prefixes.get("in_prefix", b"in"), b"task", b""]
    assert monitor.recv_multipart() == [prefixes.get("out_prefix", b"out"), b"result"]


def test_between_routers_the_sender_names_the_receiver(context, queue):
    front, back, monitor = queue(zmq.ROUTER)
    client, worker = dealer(context, front, b"client"), dealer(context, back, b"worker")
    client.send_multipart([b"worker", b"task"])
    assert worker.recv_multipart() == [b"client", b"task"]
    worker.send_multipart([b"client", b"result"])
    assert client.recv_multipart() == [b"worker", b"result"]
    assert monitor.recv_multipart() == [b"in", b"worker", b"client", b"task"]
    assert monitor.recv_multipart() == [b"out", b"client", b"worker", b"result"]


# The wheel serves neither way while one is full.
@pytest.mark.ours
def test_a_message_that_had_to_wait_keeps_its_address(context, queue):
    front, back, _ = queue(zmq.ROUTER, options=[(zmq.ROUTER_MANDATORY, 1), (zmq.SNDHWM, 1)])
    client, worker = dealer(context, front, b"client"), dealer(context, back, b"worker", hwm=1)
    for n in range(50):
        client.send_multipart([b"worker", b"%d" % n])
    # Each way has a turn between two of these, so the tasks have met the full queue by the end.
    for _ in range(2):
        worker.send_multipart([b"client", b"busy"])
        assert client.recv_multipart() == [b"worker", b"busy"]
    for n in range(50):
        assert worker.recv_multipart() == [b"client", b"%d" % n]


def test_large_frames_are_not_copied(context, queue):
    front, back, monitor = queue(zmq.ROUTER)
    client, worker = dealer(context, front, b"client"), dealer(context, back, b"worker")
    data = bytearray(1 << 20)
    client.send_multipart([b"worker", data], copy=False)
    frames = [socket.recv_multipart(copy=False)[-1] for socket in (worker, monitor)]
    data[0] = 7
    assert [frame.buffer[0] for frame in frames] == [7, 7]


@pytest.mark.unix
def test_it_forwards_while_another_thread_holds_the_gil(programs, queue):
    front, back, _ = queue(zmq.DEALER, ["tcp://127.0.0.1:*"] * 2)
    pinger = """
        import sys, zmq
        context = zmq.Context()
        context.rcvtimeo = 20_000
        front, back = context.socket(zmq.DEALER), context.socket(zmq.DEALER)
        front.connect(sys.argv[1]), back.connect(sys.argv[2])
        front.send(b"first"), back.recv()
        print("ready")
        input()
        for _ in range(20):
            front.send(b"ping"), back.recv()
        print("done")
    """
    process = programs.start(pinger, front, back)
    assert process.stdout.readline() == "ready\n"
    # These calls keep the GIL.
    libc, said = ctypes.PyDLL(None), ctypes.create_string_buffer(4)
    libc.write(process.stdin.fileno(), b"\n", 1)
    libc.read(process.stdout.fileno(), said, 4)
    assert said.raw == b"done"
