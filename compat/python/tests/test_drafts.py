import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq

pytestmark = pytest.mark.ours


def test_the_drafts_are_announced():
    assert zmq.DRAFT_API and zmq.has("draft") and zmq.has("WSS")


@pytest.mark.parametrize("endpoint", ["inproc://a", "tcp://127.0.0.1:*", "ws://127.0.0.1:*"])
def test_threads_share_a_client_and_a_server(context, link, endpoint):
    server, client = link(context, zmq.SERVER, zmq.CLIENT, endpoint)

    def serve():
        for _ in range(500):
            request = server.recv(copy=False)
            server.send(request.bytes, routing_id=request.routing_id)

    def ask(first):
        return [client.send_json(first + n) or client.recv_json() for n in range(500)]

    with ThreadPoolExecutor(6) as pool:
        serving = [pool.submit(serve) for _ in range(3)]
        answers = [it for some in pool.map(ask, [0, 500, 1000]) for it in some]
    assert sorted(answers) == list(range(1500))
    assert [it.result() for it in serving] == [None] * 3


def test_a_second_frame_and_an_unknown_peer_are_refused(context, link):
    server, client = link(context, zmq.SERVER, zmq.CLIENT)
    with pytest.raises(zmq.ZMQError) as multipart:
        client.send_multipart([b"a", b"b"])
    with pytest.raises(zmq.ZMQError) as unknown:
        server.send(b"a", routing_id=0xFFFFFFF)
    assert (multipart.value.errno, unknown.value.errno) == (zmq.EINVAL, zmq.EHOSTUNREACH)


@pytest.mark.parametrize("endpoint", ["tcp://127.0.0.1:*", "udp://127.0.0.1:*"])
def test_a_dish_gets_its_groups(context, link, endpoint):
    dish, radio = link(context, zmq.DISH, zmq.RADIO, endpoint)
    dish.join("tv")
    while not dish.poll(10):
        radio.send(b"no", group="tvs")
        radio.send(b"yes", group="tv")
    frame = dish.recv(copy=False)
    assert (frame.group, frame.bytes) == ("tv", b"yes")
    dish.leave("tv")
    with pytest.raises(zmq.ZMQError):
        dish.leave("tv")


def test_asyncio_waits_on_thread_safe_sockets(async_context, link):
    async def converse():
        server, client = link(async_context, zmq.SERVER, zmq.CLIENT)
        for body in (b"a", b"b", b"c"):
            answer, waiting = client.recv(), server.recv(copy=False)
            await client.send(body)
            request = await waiting
            await server.send(request.bytes.upper(), routing_id=request.routing_id)
            assert await answer == body.upper()

    asyncio.run(converse())


def test_a_poller_wakes_for_another_threads_message(context, link):
    gather, scatter = link(context, zmq.GATHER, zmq.SCATTER)
    poller = zmq.Poller()
    poller.register(gather, zmq.POLLIN)
    threading.Thread(target=scatter.send, args=[b"a"]).start()
    assert poller.poll() == [(gather, zmq.POLLIN)]


def test_a_peer_is_named_when_it_is_dialled(context):
    first, second = context.socket(zmq.PEER), context.socket(zmq.PEER)
    first.bind("tcp://127.0.0.1:*")
    second.send(b"a", routing_id=second.connect_peer(first.last_endpoint.decode()))
    assert first.recv() == b"a"


def test_hello_and_hiccup_messages(context):
    router, dealer = context.socket(zmq.ROUTER), context.socket(zmq.DEALER)
    dealer.hello_msg, dealer.hiccup_msg = b"hello", b"hiccup"
    router.bind("tcp://127.0.0.1:*")
    dealer.connect(router.last_endpoint.decode())
    assert router.recv_multipart()[1] == b"hello"
    router.close(0)
    assert dealer.recv() == b"hiccup"


def test_a_datagram_claims_no_sender(context, link):
    dish, radio = link(context, zmq.DISH, zmq.RADIO, "udp://127.0.0.1:*")
    dish.join("tv")
    radio.send(b"news", group="tv")
    with pytest.raises(zmq.ZMQError):
        dish.recv(copy=False).get("Peer-Address")
