import typing

import pytest
import zestmq
import zmq

pytestmark = pytest.mark.ours


def test_a_publishers_drops_are_counted(context, link):
    publisher, subscriber = link(context, zmq.XPUB, zmq.SUB, "inproc://a", hwm=5)
    subscriber.subscribe(b"a")
    publisher.recv()
    for message in [b"abc"] * 100 + [b"x"]:
        publisher.send(message)
    received = 0
    while subscriber.poll(0):
        received += subscriber.recv() == b"abc"
    stats = zestmq.stats(publisher)
    assert 0 < received < 100
    assert stats["dropped"]["hwm"] == {"messages": 100 - received, "bytes": 3 * (100 - received)}
    assert [stats[it]["messages"] for it in ("accepted", "sent", "unmatched")] == [100, received, 1]


def test_the_keys_are_those_of_the_type(async_context):
    stats = zestmq.stats(async_context.socket(zmq.PULL))
    assert stats.keys() == typing.get_type_hints(zestmq.Stats).keys()
    assert stats["received"].keys() == typing.get_type_hints(zestmq.Count).keys()


def test_a_closed_socket_has_none(context):
    with context.socket(zmq.PULL) as pull:
        pass
    with pytest.raises(zmq.ZMQError):
        zestmq.stats(pull)


def test_a_socket_of_the_wheel_is_explained(programs):
    source = "import zestmq, zmq; zestmq.stats(zmq.Context().socket(zmq.PULL))"
    assert "set PYZMQ_BACKEND=zestmq" in programs.start(source, backend=None).communicate()[1]
