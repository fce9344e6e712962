import asyncio
import random
import sys
import threading

import pytest
import zmq
import zmq.asyncio

LOOPS = {"asyncio": asyncio.SelectorEventLoop}
if sys.platform == "win32":
    LOOPS["proactor"] = asyncio.ProactorEventLoop
else:
    import uvloop

    LOOPS["uvloop"] = uvloop.new_event_loop


@pytest.fixture(params=LOOPS.values(), ids=list(LOOPS))
def run(request, async_context):
    """Runs a coroutine function, which is best used as a decorator."""
    loop = request.param()
    yield lambda main: loop.run_until_complete(main())
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks))
    async_context.destroy(linger=0)
    loop.close()


def numbered(count):
    return [b"%d" % n for n in range(count)]


def test_requests_and_replies(run, async_context, link):
    @run
    async def _():
        rep, req = link(async_context, zmq.REP, zmq.REQ)

        async def serve():
            while True:
                await rep.send_json(await rep.recv_json() * 2)

        server = asyncio.create_task(serve())
        for n in range(200):
            await req.send_json(n)
            assert await req.recv_json() == 2 * n
        server.cancel()


def test_calls_are_futures_and_finish_in_order(run, async_context, link):
    @run
    async def _():
        pull, push = link(async_context, endpoint="inproc://a", hwm=1)
        sends = [push.send(it) for it in numbered(50)]
        assert all(map(asyncio.isfuture, sends)) and sends[0].done() and not sends[-1].done()
        assert await asyncio.gather(*(pull.recv() for _ in sends)) == numbered(50)
        await asyncio.gather(*sends)


def test_a_new_receive_does_not_overtake_one_that_waits(run, async_context, link):
    @run
    async def _():
        pull, push = link(async_context, endpoint="inproc://a")
        early = pull.recv()
        await push.send(b"1")
        await push.send(b"2")
        late = pull.recv()
        assert (await early, await late) == (b"1", b"2")


def test_one_socket_sends_and_receives_at_once(run, async_context, link):
    @run
    async def _():
        ends = link(async_context, zmq.DEALER, zmq.DEALER, hwm=2)
        messages = [[it, bytes(5000)] for it in numbered(3000)]

        async def send(socket):
            for message in messages:
                await socket.send_multipart(message)

        async def receive(socket):
            assert [await socket.recv_multipart() for _ in messages] == messages

        await asyncio.gather(*map(send, ends), *map(receive, ends))


def test_timeouts_and_dontwait(run, async_context):
    @run
    async def _():
        pair = async_context.socket(zmq.PAIR)
        for future in pair.recv(zmq.DONTWAIT), pair.send(b"", zmq.DONTWAIT):
            assert isinstance(future.exception(), zmq.Again)
        assert await pair.poll(10) == 0
        pair.rcvtimeo = pair.sndtimeo = 10
        for future in pair.recv(), pair.send(b""), pair.recv_string():
            with pytest.raises(zmq.Again):
                await future


def test_a_cancelled_send_is_not_sent(run, async_context):
    @run
    async def _():
        push, pull = async_context.socket(zmq.PUSH), async_context.socket(zmq.PULL)
        push.bind("inproc://a")
        push.send(b"withdrawn").cancel()
        pull.connect("inproc://a")
        await push.send(b"kept")
        assert await pull.recv() == b"kept"


def test_closing_cancels_those_who_wait(run, async_context):
    @run
    async def _():
        pair = async_context.socket(zmq.PAIR)
        futures = pair.recv(), pair.send(b""), pair.recv_multipart()
        pair.close()
        assert all(future.cancelled() for future in futures)


def test_a_poller_wakes_for_the_socket_that_is_ready(run, async_context, link):
    @run
    async def _():
        (quiet, _), (pull, push) = link(async_context), link(async_context)
        poller = zmq.asyncio.Poller()
        poller.register(quiet, zmq.POLLIN)
        poller.register(pull, zmq.POLLIN)
        assert await poller.poll(0) == await poller.poll(10) == []
        for message in numbered(20):
            ready = poller.poll()
            await push.send(message)
            assert await ready == await poller.poll() == [(pull, zmq.POLLIN)]
            assert await pull.recv() == message


def test_a_mandatory_routers_full_peer_holds_up_no_other(run, async_context):
    @run
    async def _():
        router, slow, quick = map(async_context.socket, (zmq.ROUTER, zmq.DEALER, zmq.DEALER))
        router.router_mandatory, router.hwm = True, 2
        router.bind("inproc://a")
        for dealer, name in (slow, b"slow"), (quick, b"quick"):
            dealer.routing_id, dealer.hwm = name, 2
            dealer.connect("inproc://a")
            await dealer.send(b"")
            await router.recv_multipart()
        sends = [router.send_multipart([name, b"x"]) for name in [b"slow"] * 10 + [b"quick"]]
        *_, last_to_slow, to_quick = await asyncio.gather(*sends, return_exceptions=True)
        assert isinstance(last_to_slow, zmq.Again) and to_quick is None
        assert await quick.recv() == b"x"


def test_a_finished_future_does_not_keep_its_senders_memory(run, async_context, link):
    @run
    async def _():
        pull, push = link(async_context, endpoint="inproc://a")
        received = pull.recv()
        tracker = await push.send(bytes(100_000), copy=False, track=True)
        await asyncio.wait([received])
        tracker.wait(30)


@pytest.mark.ours
@pytest.mark.parametrize("turns", range(6))
@pytest.mark.parametrize("has_callback", [False, True])
def test_a_cancelled_request_has_its_reply_once(run, async_context, link, turns, has_callback):
    @run
    async def _():
        rep, req = link(async_context, zmq.REP, zmq.REQ, "inproc://a")
        await req.send(b"?")
        future, seen = req.recv(), set()
        if has_callback:
            future.add_done_callback(lambda it: it.cancelled() or seen.add(it.result()))

        async def receive():
            seen.add(await future)

        task = asyncio.create_task(receive())
        await asyncio.sleep(0)
        await rep.send(await rep.recv())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert [*seen, *([await req.recv()] if await req.poll(0) else [])] == [b"?"]
        await req.send(b"next")


RECEIVES = {
    "recv": lambda socket: socket.recv(),
    "frame": lambda socket: socket.recv(copy=False),
    "multipart": lambda socket: socket.recv_multipart(),
    "json": lambda socket: socket.recv_json(),
    "string": lambda socket: socket.recv_string(),
}


def number(received):
    received = received[0] if isinstance(received, list) else received
    return int(getattr(received, "bytes", received))


@pytest.mark.ours
@pytest.mark.parametrize("call", RECEIVES)
@pytest.mark.parametrize("turns", range(6))
def test_cancelling_on_any_turn_loses_nothing(run, async_context, link, call, turns):
    @run
    async def _():
        pull, push = link(async_context, endpoint="inproc://a")
        received = []

        async def receive():
            received.append(number(await RECEIVES[call](pull)))

        first, second = asyncio.create_task(receive()), asyncio.create_task(receive())
        await asyncio.sleep(0)
        for message in numbered(3):
            await push.send(message)
        for _ in range(turns):
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first, second])
        while len(received) < 3:
            await receive()
        assert received == [0, 1, 2]


async def within_wait_for(future, seconds):
    return await asyncio.wait_for(future, seconds)


async def within_timeout(future, seconds):
    async with asyncio.timeout(seconds):
        return await future


needs_timeout = pytest.mark.skipif(not hasattr(asyncio, "timeout"), reason="needs Python 3.11")


@pytest.mark.ours
@pytest.mark.parametrize("call", RECEIVES)
@pytest.mark.parametrize(
    "within", [within_wait_for, pytest.param(within_timeout, marks=needs_timeout)]
)
def test_timing_out_loses_nothing(run, async_context, context, call, within):
    count, chance = 400, random.Random(16)
    pauses = [chance.random() / 1000 for _ in range(count)]

    def produce(endpoint):
        with context.socket(zmq.PUSH) as push:
            push.connect(endpoint)
            for message, pause in zip(numbered(count), pauses):
                threading.Event().wait(pause)
                push.send(message)

    @run
    async def _():
        pull = async_context.socket(zmq.PULL)
        thread = threading.Thread(target=produce, args=(pull.bind("tcp://127.0.0.1:*").addr,))
        thread.start()
        received = []
        while received[-1:] != [count - 1]:
            try:
                received.append(number(await within(RECEIVES[call](pull), chance.random() / 2000)))
            except asyncio.TimeoutError:
                pass
        thread.join()
        assert received == list(range(count))


def test_a_socket_outlives_its_first_loop(async_context, link):
    pull, push = link(async_context)

    async def exchange(message):
        received = pull.recv()
        await push.send(message)
        return await received

    assert [asyncio.run(exchange(it)) for it in numbered(3)] == numbered(3)


@pytest.mark.parametrize("call", ["json", "poller"])
def test_calls_that_yield_on_the_wheel_let_other_tasks_run(run, async_context, link, call):
    @run
    async def _():
        pull, push = link(async_context, endpoint="inproc://a")
        poller = zmq.asyncio.Poller()
        poller.register(pull, zmq.POLLIN)
        other = asyncio.create_task(asyncio.sleep(0.01))
        while not other.done():
            await push.send(b"1")
            await (pull.recv_json() if call == "json" else poller.poll())
            if call == "poller":
                await pull.recv()
