"""What is built on pyzmq's methods: subclasses, gevent, tornado and Jupyter."""

import asyncio
from unittest import mock

import pytest
import zmq
import zmq.asyncio
from jupyter_client.manager import start_new_kernel
from zmq.eventloop.zmqstream import ZMQStream


class Shouting(zmq.Socket):
    def send(self, data, *arguments, **options):
        return super().send(data.upper(), *arguments, **options)

    def recv(self, *arguments, **options):
        return super().recv(*arguments, **options) + b"!"


def test_multipart_calls_use_a_subclasss_methods(context):
    a, b = (context.socket(zmq.PAIR, socket_class=Shouting) for _ in "ab")
    a.bind("inproc://a"), b.connect("inproc://a")
    a.send_multipart([b"x", b"y"])
    a.send_string("z")
    assert (b.recv_multipart(), b.recv_string()) == ([b"X!", b"Y!"], "Z!")


def test_multipart_calls_use_a_patched_method(context, link):
    _, push = link(context)
    with mock.patch.object(zmq.Socket, "send") as send:
        push.send_multipart([b"x", b"y"])
    assert [call.args[0] for call in send.call_args_list] == [b"x", b"y"]


def test_async_subclasses_and_wrapped_subclasses(context):
    class Counting(zmq.asyncio.Socket):
        count = 0

        async def recv(self, *arguments, **options):
            self.count += 1
            return await super().recv(*arguments, **options)

    async def main():
        plain = context.socket(zmq.PAIR), context.socket(zmq.PAIR, socket_class=Shouting)
        a, b = Counting.from_socket(plain[0]), zmq.asyncio.Socket.from_socket(plain[1])
        a.bind("inproc://a"), b.connect("inproc://a")
        await b.send_multipart([b"x", b"y"])
        assert (await a.recv(), await a.recv(), a.count) == (b"X", b"Y", 2)
        a.close(), b.close()

    asyncio.run(main())


@pytest.mark.gil
@pytest.mark.parametrize("first", ["", "from gevent import monkey; monkey.patch_all()"])
def test_greenlets_switch_while_they_wait(programs, first):
    output = programs.run(f"""
        {first}
        import gevent, zmq.green as zmq

        context = zmq.Context()
        rep, req = context.socket(zmq.REP), context.socket(zmq.REQ)
        req.connect(rep.bind("tcp://127.0.0.1:*").addr)

        def serve():
            while rep.poll():
                rep.send_multipart(rep.recv_multipart()[::-1])

        gevent.spawn(serve)
        for _ in range(100):
            req.send_multipart([b"a", b"b" * 100_000], copy=False)
            reply = req.recv_multipart()
        print(*map(len, reply))
    """)
    assert output == "100000 1"


def test_tornado_streams(context, link):
    async def main():
        router, dealer = map(ZMQStream, link(context, zmq.ROUTER, zmq.DEALER))
        replies = asyncio.Queue()
        router.on_recv(router.send_multipart)
        dealer.on_recv(replies.put_nowait)
        for n in range(500):
            dealer.send_multipart([b"", b"%d" % n])
        assert [int((await replies.get())[1]) for _ in range(500)] == list(range(500))
        router.close(), dealer.close()

    asyncio.run(main())


def test_a_jupyter_kernel_runs_is_interrupted_and_restarts(tmp_path, monkeypatch):
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = start_new_kernel(kernel_name="python3")

    def execute(code, on_print=lambda: None):
        printed = []

        def note(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                on_print()

        reply = client.execute_interactive(code, output_hook=note, timeout=30, stop_on_error=False)
        return reply["content"].get("ename") or "".join(printed).strip()

    try:
        assert execute("import zmq; x = 6; print(zmq.has('zestmq'))") == str(zmq.has("zestmq"))
        waiting = "pull = zmq.Context().socket(zmq.PULL); print(end='.', flush=True); pull.recv()"
        assert execute(waiting, manager.interrupt_kernel) == "KeyboardInterrupt"
        assert execute("print(x * 7)") == "42"
        manager.restart_kernel()
        client.wait_for_ready(30)
        assert execute("x") == "NameError"
        assert execute("import zmq; print(zmq.has('zestmq'))") == str(zmq.has("zestmq"))
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
