"""Sends a message through JeroMQ in each pattern, and prints what comes back."""

import itertools
import subprocess

import zmq

MESSAGE = [b"topic", b"", b"x" * 70_000]
# Each pair is our type and JeroMQ's. With two pairs, the message comes back over the second.
ROUTES = [
    [("REQ", "REP")],
    [("DEALER", "ROUTER")],
    [("ROUTER", "DEALER")],
    [("PAIR", "PAIR")],
    [("PUSH", "PULL"), ("PULL", "PUSH")],
    [("XPUB", "SUB"), ("SUB", "XPUB")],
]
context, ports = zmq.Context(), itertools.count(5000)

for route, java_binds in itertools.product(ROUTES, [False, True]):
    sockets, arguments = [], []
    for ours, theirs in route:
        socket, endpoint = context.socket(getattr(zmq, ours)), f"tcp://127.0.0.1:{next(ports)}"
        socket.rcvtimeo = socket.sndtimeo = 60_000
        if ours == "SUB":
            socket.subscribe("topic")
        (socket.connect if java_binds else socket.bind)(endpoint)
        sockets.append(socket)
        arguments += [theirs, "@" * java_binds + endpoint]
    with subprocess.Popen(["java", "Peer", *arguments], stdin=subprocess.PIPE):
        first, message = sockets[0], MESSAGE
        if first.type == zmq.XPUB:
            assert first.recv() == b"\x01topic"
        elif first.type == zmq.ROUTER:
            first.router_mandatory = True
            first.poll(60_000, zmq.POLLOUT)
            message = [b"java", *MESSAGE]
        first.send_multipart(message)
        assert sockets[-1].recv_multipart() == message
        print(f"{route}, JeroMQ binds: {java_binds}\techoed")
context.destroy(0)
