"""Who gets in over TLS, WebSocket and CURVE, and what ZESTMQ_LOOSE restores."""

import socket
import ssl
import subprocess
import sys
import time
from functools import partial
from urllib.parse import urlsplit

import pytest
import zestmq
import zmq

pytestmark = pytest.mark.ours
schemes = pytest.mark.parametrize("scheme", ["wss", "tls"])


@pytest.fixture
def loosen(monkeypatch):
    return partial(monkeypatch.setenv, "ZESTMQ_LOOSE")


@pytest.fixture
def certify(tmp_path):
    """Makes the options for a certificate that signs itself."""
    if sys.platform == "win32":
        pytest.skip("needs the openssl command")

    def certify(name, key="ed25519"):
        request = f"req -x509 -newkey {key} -noenc -subj /CN={name} -keyout {name}.key -out {name}"
        subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
        files = {"key_pem": f"{name}.key", "cert_pem": name}
        return {option: (tmp_path / file).read_bytes() for option, file in files.items()}

    return certify


def secured(context, kind, options):
    end = context.socket(kind)
    for name, value in options.items():
        setattr(end, f"wss_{name}", value)
    return end


def connects(context, scheme, server, **client):
    with secured(context, zmq.PULL, server) as pull, secured(context, zmq.PUSH, client) as push:
        ends = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with push.get_monitor_socket(ends) as monitor:
            pull.bind(f"{scheme}://127.0.0.1:*")
            push.connect(pull.last_endpoint.decode())
            return int.from_bytes(monitor.recv()[:2], "little") == zmq.EVENT_HANDSHAKE_SUCCEEDED


def refused(words):
    return pytest.raises(zmq.ZMQError, match=f"^Invalid argument: .*{words}")


@schemes
def test_the_servers_name_is_checked(context, certify, loosen, scheme):
    here, elsewhere = certify("127.0.0.1"), certify("feed.test")
    assert connects(context, scheme, here, trust_pem=here["cert_pem"])
    trusts = partial(connects, context, scheme, elsewhere, trust_pem=elsewhere["cert_pem"])
    assert trusts(hostname=b"feed.test")
    assert not trusts()
    loosen("any-host-name")
    assert trusts() == (scheme == "wss")
    assert not trusts(hostname=b"other.test")
    assert not trusts(trust_system=1)


@schemes
def test_a_bind_that_trusts_someone_admits_nobody_else(context, certify, loosen, scheme):
    server, known, stranger = certify("127.0.0.1"), certify("known"), certify("stranger")
    server["trust_pem"] = known["cert_pem"]
    admits = partial(connects, context, scheme, server, trust_pem=server["cert_pem"])
    assert admits(**known)
    assert not admits(**stranger)
    assert not admits()
    loosen("no-client-certificates")
    assert admits() == (scheme == "wss")


@schemes
def test_trust_that_cannot_be_given_is_an_error(context, certify, monkeypatch, tmp_path, scheme):
    server = certify("127.0.0.1")
    attempt = partial(connects, context, scheme)
    for trust in (b"", b"/etc/ca.pem", server["key_pem"]):
        with refused("ZMQ_WSS_TRUST_PEM has no certificate"):
            attempt(server | {"trust_pem": trust})
    for more in ({}, {"trust_pem": server["cert_pem"]}):
        with refused("ZMQ_WSS_TRUST_SYSTEM would have a bind admit anyone"):
            attempt(server | more | {"trust_system": 1})
    with refused("ZMQ_WSS_KEY_PEM has no unencrypted private key"):
        attempt(server, trust_pem=server["cert_pem"], cert_pem=server["cert_pem"])
    with refused("nobody is trusted.*ZMQ_WSS_TRUST_PEM"):
        attempt(server)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    with refused("this system trusts no authority"):
        attempt(server, trust_system=1)


def test_openssl_agrees_on_p521_in_both_directions(context, certify, tmp_path):
    p521 = "ec -pkeyopt ec_paramgen_curve:P-521"
    server, client = certify("feed.test", p521), certify("client", p521)
    stream = secured(context, zmq.STREAM, server | {"trust_pem": client["cert_pem"]})
    stream.bind("tls://127.0.0.1:*")
    openssl = ssl.create_default_context(cafile=tmp_path / "feed.test")
    openssl.load_cert_chain(tmp_path / "client", tmp_path / "client.key")
    plain = socket.create_connection(("127.0.0.1", urlsplit(stream.last_endpoint).port))
    with stream, openssl.wrap_socket(plain, server_hostname="feed.test") as peer:
        peer.sendall(b"hello")
        assert [stream.recv_multipart()[1] for _ in range(2)] == [b"", b"hello"]


@pytest.mark.parametrize(
    "loose, allowed, origin, status",
    [
        ("", None, b"https://b.test", 403),
        ("", None, b"http://localhost:8000", 101),
        ("", b"https://a.test, https://b.test", b"https://b.test", 101),
        ("any-origin", None, b"https://b.test", 101),
        ("any-origin", b"https://a.test", b"https://b.test", 403),
    ],
)
def test_which_pages_may_connect(context, loosen, loose, allowed, origin, status):
    loosen(loose)
    publisher = context.socket(zmq.PUB)
    if allowed:
        publisher.set(zestmq.ALLOWED_ORIGINS, allowed)
    publisher.bind("ws://127.0.0.1:*")
    port = urlsplit(publisher.last_endpoint).port
    with socket.create_connection(("127.0.0.1", port)) as page:
        page.sendall(
            b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            b"Sec-WebSocket-Protocol: ZWS2.0\r\nOrigin: %s\r\n\r\n" % origin
        )
        assert int(page.recv(100).split()[1]) == status


@pytest.mark.parametrize(
    "option, value, missing",
    [
        (zmq.CURVE_SERVER, 1, "SECRETKEY"),
        (zmq.CURVE_SERVERKEY, b"k" * 32, "SECRETKEY"),
        (zmq.CURVE_SECRETKEY, b"k" * 32, "SERVERKEY"),
    ],
)
def test_curve_needs_its_keys(context, loosen, option, value, missing):
    with context.socket(zmq.DEALER) as dealer:
        dealer.set(option, value)
        with refused(f"ZMQ_CURVE_{missing}"):
            dealer.bind("tcp://127.0.0.1:*")
        loosen("zero-curve-key")
        with refused("ZESTMQ_LOOSE may list only .*zero-curve-keys"):
            dealer.bind("tcp://127.0.0.1:*")
        loosen("any-origin,zero-curve-keys")
        dealer.bind("tcp://127.0.0.1:*")


def test_the_send_after_a_connect_is_taken_even_if_the_refusal_comes_first(context):
    server = context.socket(zmq.ROUTER)
    server.plain_server = True
    server.bind("tcp://127.0.0.1:*")

    def is_writable_after_refusal():
        with context.socket(zmq.DEALER) as client:
            with client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
                client.connect(server.last_endpoint)
                monitor.recv_multipart()
            # As if the caller had lost the processor.
            time.sleep(0.005)
            is_writable = client.poll(0, zmq.POLLOUT)
            while client.poll(0, zmq.POLLOUT):
                time.sleep(0.005)
            return is_writable

    # On a busy machine, a try can outlast the time for which sends are taken.
    assert any(is_writable_after_refusal() for _ in range(20))
