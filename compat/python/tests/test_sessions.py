"""Unchanged pyzmq programs, with default options, which lose nothing when both ends run on zestmq."""

import contextlib
import socket
import struct
import threading

import pytest
import zestmq
import zmq
from zmq.utils.monitor import recv_monitor_message

pytestmark = pytest.mark.ours
TOTAL = 20_000

# Takes so many messages, or all until SIGTERM, and leaves in good order.
RECEIVER = """
    import signal, sys, zmq

    how, endpoint, count = sys.argv[1:]
    stops = []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        getattr(pull, how)(endpoint)
        for _ in range(int(count)):
            while not (stops or pull.poll(20)):
                pass
            if stops:
                break
            print(int(pull.recv()))
"""


def send_all(push):
    def send():
        for number in range(TOTAL):
            push.send(b"%100d" % number)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    return sender


def numbers(text):
    return [int(line) for line in text.split()]


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def resetting_relay(endpoint, resets):
    """Passes 200 kB on each of the first connections, and then resets both sides."""
    listener, port = socket.create_server(("127.0.0.1", 0)), int(endpoint.rpartition(":")[2])

    def pump(source, sink, limit):
        with contextlib.suppress(OSError):
            while limit > 0 and (piece := source.recv(min(limit, 1 << 16))):
                sink.sendall(piece)
                limit -= len(piece)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)

    def relay():
        with listener:
            for limit in [200_000] * resets + [1 << 40]:
                with (
                    listener.accept()[0] as near,
                    socket.create_connection(("127.0.0.1", port)) as far,
                ):
                    back = threading.Thread(target=pump, args=(far, near, limit), daemon=True)
                    back.start()
                    pump(near, far, limit)
                    back.join()

    threading.Thread(target=relay, daemon=True).start()
    return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("sender_binds", [False, True])
def test_seven_resets_lose_nothing_and_are_each_reported(context, sender_binds):
    push, pull = context.socket(zmq.PUSH), context.socket(zmq.PULL)
    binder, dialler = (push, pull) if sender_binds else (pull, push)
    monitor = dialler.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    binder.bind("tcp://127.0.0.1:*")
    dialler.connect(resetting_relay(binder.last_endpoint.decode(), 7))
    sender = send_all(push)
    assert [int(pull.recv()) for _ in range(TOTAL)] == list(range(TOTAL))
    sender.join()
    assert [recv_monitor_message(monitor)["event"] for _ in range(7)] == [
        zmq.EVENT_DISCONNECTED
    ] * 7
    assert zestmq.stats(push)["unconfirmed"] == {"messages": 0}


@pytest.mark.unix
def test_a_receiver_that_is_stopped_by_a_signal_loses_nothing(context, programs):
    push, endpoint = context.socket(zmq.PUSH), free_endpoint()
    push.connect(endpoint)
    sender, first = send_all(push), programs.start(RECEIVER, "bind", endpoint, str(TOTAL))
    taken = [int(first.stdout.readline())]
    first.terminate()
    taken += numbers(first.stdout.read())
    assert first.wait() == 0
    taken += numbers(programs.run(RECEIVER, "bind", endpoint, str(TOTAL - len(taken))))
    sender.join()
    assert taken == list(range(TOTAL))


def test_a_collector_is_redeployed_three_times(context, programs):
    push, endpoint = context.socket(zmq.PUSH), free_endpoint()
    push.connect(endpoint)
    sender = send_all(push)
    parts = [programs.run(RECEIVER, "bind", endpoint, str(TOTAL // 4)) for _ in range(4)]
    sender.join()
    assert numbers(" ".join(parts)) == list(range(TOTAL))


def test_two_workers_are_replaced(context, programs):
    push = context.socket(zmq.PUSH)
    push.bind("tcp://127.0.0.1:*")
    sender, done = send_all(push), []
    for share in (1000, TOTAL // 2 - 1000):
        arguments = ("connect", push.last_endpoint.decode(), str(share))
        workers = [programs.start(RECEIVER, *arguments) for _ in range(2)]
        # Either may hold the other's share until it has left.
        readers = [
            threading.Thread(target=lambda it=it: done.extend(numbers(programs.finish(it))))
            for it in workers
        ]
        for reader in readers:
            reader.start()
        for reader in readers:
            reader.join()
    sender.join()
    assert sorted(done) == list(range(TOTAL))


@pytest.mark.parametrize("size", [100_000, 4 << 20])
def test_a_tracked_frame_comes_back_before_its_peer_takes_it(context, link, size):
    pull, push = link(context)
    frame = bytearray(b"a" * size)
    push.send(frame, copy=False, track=True).wait()
    frame[:] = b"b" * size
    assert zestmq.stats(push)["pending"] == {"messages": 1}
    endpoint = pull.last_endpoint.decode()
    pull.close()
    successor = context.socket(zmq.PULL)
    successor.bind(endpoint)
    assert successor.recv() == b"a" * size


@pytest.mark.parametrize("fate", ["reads nothing", "closes", "is killed"])
def test_the_end_of_a_context_does_not_wait_for_a_receiver_that(programs, fate):
    endpoint = free_endpoint()
    receiver = programs.start(
        """
        import sys, zmq

        with zmq.Context() as context, context.socket(zmq.PULL) as pull:
            pull.bind(sys.argv[1])
            pull.poll()
            print("arrived")
            sys.stdin.readline()
        """,
        endpoint,
    )
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.connect(endpoint)
        for _ in range(1500):
            push.send(b"job")
        assert receiver.stdout.readline() == "arrived\n"
        while zestmq.stats(push)["queued"]["messages"]:
            pass
        if fate == "closes":
            programs.finish(receiver)
        elif fate == "is killed":
            receiver.kill()
            receiver.wait()
