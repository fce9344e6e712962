"""What the GIL alone would keep right. release/check runs these on a Python that has none."""

import contextlib
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq

WIDTH = 4


def together(*calls):
    """Runs each call on a thread of its own, from the same moment, and returns their results."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert not sys._is_gil_enabled()


# libzmq's sockets are not for several threads at once.
@pytest.mark.ours
def test_threads_that_send_on_one_socket_mix_no_messages(context, link):
    pull, push = link(context, endpoint="inproc://a", hwm=0)
    count, message = 3000, [b"head", *[b"body"] * 20, b"tail"]

    def send_messages():
        for _ in range(count):
            push.send_multipart(message)

    def send_frames():
        for _ in range(count):
            push.send(b"alone")

    together(send_messages, send_messages, send_frames)
    for _ in range(3 * count):
        assert pull.recv_multipart(zmq.DONTWAIT) in (message, [b"alone"])


@pytest.mark.ours
def test_threads_that_receive_on_one_socket_get_whole_messages(context, link):
    pull, push = link(context, endpoint="inproc://a", hwm=0)
    messages = [[b"%05d" % n] * 20 for n in range(10_000)]
    for message in messages:
        push.send_multipart(message)

    def drain():
        received = []
        with contextlib.suppress(zmq.Again):
            while True:
                received.append(pull.recv_multipart(zmq.DONTWAIT))
        return received

    assert sorted(it for share in together(*[drain] * WIDTH) for it in share) == messages


def test_threads_open_shadow_and_close_sockets_of_one_context(context):
    def converse():
        endpoint = f"inproc://{threading.get_ident()}"
        for n in range(200):
            with context.socket(zmq.PAIR) as a, context.socket(zmq.PAIR) as b:
                a.bind(f"{endpoint}-{n}"), b.connect(f"{endpoint}-{n}")
                zmq.Socket.shadow(a.underlying).send_pyobj((endpoint, n))
                assert b.recv_pyobj() == (endpoint, n)

    together(*[converse] * WIDTH)


@pytest.mark.parametrize("size", [10, 100_000])
def test_threads_send_and_read_one_frame(context, link, size):
    frame = zmq.Frame(b"x" * size)

    def echo():
        pull, push = link(context)
        for _ in range(200):
            push.send(frame)
            assert pull.recv() == frame.bytes == frame.buffer

    together(*[echo] * WIDTH)


@pytest.mark.ours
def test_a_lent_bytearray_can_be_resized_once_its_reply_has_come(context, link):
    requester, replier = link(context, zmq.PAIR, zmq.PAIR, "inproc://a")
    requester.copy_threshold, count = 0, 3000

    def reply():
        for _ in range(count):
            requests = replier.recv_multipart(copy=False)
            del requests
            replier.send(b"done")

    with ThreadPoolExecutor(1) as pool, replier:
        pool.submit(reply)
        buffers = [bytearray(1000) for _ in range(20)]
        for _ in range(count):
            requester.send_multipart(buffers, copy=False)
            requester.recv()
            for buffer in reversed(buffers):
                buffer.append(0)


@pytest.mark.ours
@pytest.mark.linux
def test_first_loans_at_once_start_one_thread(programs):
    output = programs.run("""
        import os, threading, zmq

        context, data = zmq.Context(), bytes(100)
        start, lent, end = (threading.Barrier(9) for _ in range(3))

        def lend():
            start.wait(), zmq.Frame(data, copy=False), lent.wait(), end.wait()

        for _ in range(8):
            threading.Thread(target=lend).start()
        before = len(os.listdir("/proc/self/task"))
        start.wait(), lent.wait()
        print(len(os.listdir("/proc/self/task")) - before)
        end.wait()
    """)
    assert output == "1"
