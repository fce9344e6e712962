"""What programs count on in pyzmq's wheel, though its documentation does not promise it."""

import decimal
import inspect
import pickle

import numpy
import pytest
import zmq
import zmq.asyncio
from zmq.backend import zmq_poll


@pytest.mark.parametrize("number", [float, numpy.float32, decimal.Decimal])
def test_any_number_serves_as_an_integer(context, link, monkeypatch, number):
    pull, push = link(context, number(zmq.PULL), number(zmq.PUSH))
    with zmq.Context(number(2.5)) as other:
        assert other.get(number(zmq.IO_THREADS)) == 2
    assert zmq_poll([(pull, number(zmq.POLLIN))], number(1.5)) == []
    push.send(b"abcdef", number(zmq.SNDMORE)), push.send_multipart([b"last"], number(0))
    assert pull.poll(number(30_000), number(zmq.POLLIN)) == zmq.POLLIN
    buffer = bytearray(4)
    assert pull.recv_into(buffer, nbytes=number(2.5), flags=number(0)) == 6
    assert (buffer, pull.recv(number(0))) == (b"ab\0\0", b"last")

    def is_copied(size, **options):
        frame = zmq.Frame(bytes(size), track=True, **options)
        return frame.tracker.done

    assert [is_copied(size, copy_threshold=number(3.5)) for size in (2, 3)] == [True, False]
    monkeypatch.setattr(zmq, "COPY_THRESHOLD", number(3.5))
    assert [is_copied(size) for size in (2, 3)] == [True, False]


def test_text_is_no_number(context):
    with pytest.raises(TypeError):
        zmq_poll([(context.socket(zmq.PULL), zmq.POLLIN)], "1")


@pytest.mark.parametrize("cls", [zmq.Socket, zmq.asyncio.Socket, zmq.asyncio.Poller])
def test_methods_have_their_names(cls):
    for name in {"send", "recv", "send_multipart", "recv_multipart", "poll"} & {*dir(cls)}:
        method = getattr(cls, name)
        owner = next(base for base in cls.__mro__ if name in vars(base))
        assert (method.__name__, method.__qualname__) == (name, f"{owner.__name__}.{name}")
        assert {"flags", "timeout"} & {*inspect.signature(method).parameters}
        assert pickle.loads(pickle.dumps(method)) is method


def test_a_closed_socket_in_a_poller_does_not_stop_the_others(context, link):
    pull, push = link(context)
    closed, poller = context.socket(zmq.PULL), zmq.Poller()
    poller.register(closed, zmq.POLLIN), poller.register(pull, zmq.POLLIN)
    closed.close()
    push.send(b"")
    # The wheel polls descriptor 0 in its place, and may report that.
    while pull not in (ready := dict(poller.poll())):
        assert closed not in ready


@pytest.mark.ours
def test_polling_only_closed_sockets_fails_rather_than_waits_for_ever(context):
    closed, poller = context.socket(zmq.PULL), zmq.Poller()
    poller.register(closed)
    closed.close()
    assert poller.poll(1) == []
    with pytest.raises(zmq.ZMQError) as raised:
        poller.poll()
    assert raised.value.errno == zmq.ENOTSOCK


@pytest.mark.gil
def test_no_other_thread_runs_during_a_bind(programs):
    output = programs.run("""
        import sys, threading, zmq
        sys.setswitchinterval(1000)
        socket, steps, go = zmq.Context().socket(zmq.PULL), [], threading.Event()
        thread = threading.Thread(target=lambda: go.wait() and steps.append("thread"))
        thread.start()
        go.set()
        for n in range(200):
            socket.bind("tcp://127.0.0.1:*"), socket.bind(f"inproc://{n}")
        steps.append("binds")
        thread.join()
        print(*steps)
    """)
    assert output == "binds thread"
