"""Where the defaults are safer than libzmq's, and what ZESTMQ_LOOSE restores."""

import os
import signal
import socket
import tempfile
import time

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

pytestmark = pytest.mark.ours


def outcome_of_dialling(context, endpoint, **options):
    """Whether a handshake succeeds."""
    with context.socket(zmq.PUSH) as push:
        push.linger = 0
        for name, value in options.items():
            setattr(push, name, value)
        ends = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with push.get_monitor_socket(ends) as monitor:
            push.connect(endpoint)
            event = recv_monitor_message(monitor)["event"]
            push.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


def client_of(server_key):
    public, secret = zmq.curve_keypair()
    return {"curve_serverkey": server_key, "curve_publickey": public, "curve_secretkey": secret}


@pytest.fixture
def bound(context):
    pull = context.socket(zmq.PULL)
    pull.bind("tcp://127.0.0.1:*")
    yield pull, pull.last_endpoint.decode()
    pull.close()


@pytest.mark.parametrize("order", [1, -1])
def test_curve_after_a_bind_secures_it(context, bound, order):
    (pull, endpoint), (public, secret) = bound, zmq.curve_keypair()
    for name, value in [("curve_server", True), ("curve_secretkey", secret)][::order]:
        setattr(pull, name, value)
        assert not outcome_of_dialling(context, endpoint)
    assert outcome_of_dialling(context, endpoint, **client_of(public))

    pull.bind("tcp://127.0.0.1:*")
    pull.curve_server = False
    assert not outcome_of_dialling(context, endpoint)


def test_a_filter_after_a_bind_guards_it(context, bound):
    pull, endpoint = bound
    pull.tcp_accept_filter = b"192.0.2.1"
    assert not outcome_of_dialling(context, endpoint)


def test_a_clients_keys_are_for_its_connect(context, bound):
    pull, endpoint = bound
    for name, value in client_of(zmq.curve_keypair()[0]).items():
        setattr(pull, name, value)
    pull.connect("tcp://127.0.0.1:1")
    assert outcome_of_dialling(context, endpoint)


def test_earlier_binds_can_stay_open(context, bound, monkeypatch):
    monkeypatch.setenv("ZESTMQ_LOOSE", "earlier-binds")
    pull, endpoint = bound
    pull.plain_server = True
    assert outcome_of_dialling(context, endpoint)


@pytest.mark.parametrize("name, value", [("plain_server", True), ("zap_domain", b"lab")])
def test_a_stream_refuses_security(context, monkeypatch, name, value):
    with context.socket(zmq.STREAM) as stream:
        setattr(stream, name, value)
        for attach in stream.bind, stream.connect:
            with pytest.raises(zmq.ZMQError) as refusal:
                attach("tcp://127.0.0.1:1")
            assert refusal.value.errno == zmq.ENOCOMPATPROTO
        monkeypatch.setenv("ZESTMQ_LOOSE", "ignored-security")
        stream.bind("tcp://127.0.0.1:*")


@pytest.mark.unix
def test_an_ipc_bind_takes_an_empty_file_and_spares_data(context):
    with tempfile.NamedTemporaryFile() as empty, context.socket(zmq.PULL) as pull:
        pull.bind(f"ipc://{empty.name}")
    with tempfile.NamedTemporaryFile(buffering=0) as data, context.socket(zmq.PULL) as pull:
        data.write(b"precious")
        with pytest.raises(zmq.ZMQError):
            pull.bind(f"ipc://{data.name}")
        assert os.path.getsize(data.name) == len(b"precious")


@pytest.mark.linux
@pytest.mark.parametrize("chosen, is_on", [(-1, True), (0, False)])
def test_keepalive_notices_within_a_minute(context, link, chosen, is_on):
    pull, push = link(context, tcp_keepalive=chosen)
    push.send(b"")
    with socket.socket(fileno=os.dup(pull.recv(copy=False).get(zmq.SRCFD))) as connection:
        assert bool(connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)) == is_on
        names = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
        idle, interval, probes = (connection.getsockopt(socket.IPPROTO_TCP, it) for it in names)
        assert (idle + interval * probes < 60) == is_on


SLOW_READER = """
    import sys, time, zmq
    pull = zmq.Context().socket(zmq.PULL)
    pull.rcvhwm, pull.heartbeat_ivl, pull.heartbeat_timeout, pull.rcvtimeo = 10, 100, 60_000, 5000
    pull.bind("tcp://127.0.0.1:*")
    print(pull.last_endpoint.decode())
    for number in range(3000):
        assert pull.recv() == b"%100d" % number
        time.sleep(0.001)
"""
SENDER = """
    import sys, zmq
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.connect(sys.argv[1])
        for number in range(3000):
            push.send(b"%100d" % number)
"""


def test_a_slow_libzmq_reader_with_heartbeats_gets_the_tail(programs):
    reader = programs.start(SLOW_READER, backend=None)
    programs.run(SENDER, reader.stdout.readline().strip())
    programs.finish(reader)


@pytest.mark.unix
@pytest.mark.parametrize("last_words", [[], [b"unanswered"]])
def test_a_frozen_peer_holds_up_the_end_briefly_or_not_at_all(programs, last_words):
    echo = """
        import zmq
        router = zmq.Context().socket(zmq.ROUTER)
        router.bind("tcp://127.0.0.1:*")
        print(router.last_endpoint.decode())
        zmq.proxy(router, router)
    """
    peer = programs.start(echo, backend=None)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.connect(peer.stdout.readline().strip())
        dealer.send(b"request")
        dealer.recv()
        peer.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, peer.pid, os.WSTOPPED)
        for message in last_words:
            dealer.send(message)
        start = time.monotonic()
    # Only the least wait is certain. The linger time is endless, so ending at all is the test.
    assert time.monotonic() - start >= len(last_words)
