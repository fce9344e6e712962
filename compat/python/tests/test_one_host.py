"""Programs on one host, whose messages go through a ring and whose receives spin."""

import asyncio
import pathlib

import pytest
import zmq
import zmq.asyncio

pytestmark = [pytest.mark.ours, pytest.mark.linux]

SENDER = """
    import itertools, sys, zmq

    push = zmq.Context().socket(zmq.PUSH)
    push.connect(sys.argv[1])
    for number in itertools.count():
        push.send_multipart([sys.argv[2].encode(), b"%d" % number, bytes([number % 256]) * 5000])
"""

ECHO = """
    import sys, zmq

    rep = zmq.Context().socket(zmq.REP)
    rep.connect(sys.argv[1])
    while True:
        rep.send(rep.recv())
"""


def test_a_sender_that_is_killed_in_mid_stream_costs_no_other(context, programs, tmp_path):
    pull, endpoint = context.socket(zmq.PULL), f"ipc://{tmp_path}/pull"
    pull.bind(endpoint)
    counts = {}

    def take_from(name, count):
        goal = counts.get(name, 0) + count
        while counts.get(name, 0) < goal:
            sender, number, body = pull.recv_multipart()
            assert int(number) == counts.get(sender, 0)
            assert body == bytes([int(number) % 256]) * 5000
            counts[sender] = int(number) + 1

    programs.start(SENDER, endpoint, "lasting")
    for name in "abc":
        victim = programs.start(SENDER, endpoint, name)
        take_from(name.encode(), 5000)
        assert "zestmq-ring" in pathlib.Path(f"/proc/{victim.pid}/maps").read_text()
        victim.kill()
        take_from(b"lasting", 5000)


def test_a_loop_keeps_its_timers_beside_quick_replies(programs, tmp_path):
    async def converse():
        with zmq.asyncio.Context() as context, context.socket(zmq.REQ) as req:
            req.bind(f"ipc://{tmp_path}/req")
            programs.start(ECHO, f"ipc://{tmp_path}/req")
            for _ in range(20):
                timer = asyncio.create_task(asyncio.sleep(0.01))
                while not timer.done():
                    await req.send(b"again")
                    assert await req.recv() == b"again"
            await req.send(b"last")
            assert await req.poll() == zmq.POLLIN
            assert await req.recv() == b"last"

    asyncio.run(converse())
