#!/usr/bin/env python3
"""Times `zestmq copy` and mq-bridge from a SUB to PostgreSQL, or from Kafka to a PUB.

    tests/run --setup && cargo build --release -p zestmq-cli --features kafka
    cargo build -p zestmq-cli --features kafka --example mock_kafka
    target/test-venv/bin/python benches/copy/servers.py postgres
    target/test-venv/bin/python benches/copy/servers.py kafka

It starts each server itself, on loopback. PostgreSQL has its default settings, so every commit is
flushed to disk. The topic is filled beforehand, and the clock runs from the first byte that the
subscriber reads to the last. Only the records that it gets count.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

from run import (
    BURST,
    MORE,
    PATIENCE_SECONDS,
    ZESTMQ,
    Case,
    Fields,
    compare,
    feed,
    frame,
    free_port,
    parser_of,
    running,
    wait_briefly,
)

MOCK_KAFKA = ZESTMQ.parents[1] / "debug/examples/mock_kafka"
# The mock keeps only 5 MiB for each.
PARTITIONS = 16
RECORDS_IN_TOPIC = {100: 500_000, 1024: 200_000}
# A publisher that is silent for this long has dropped the rest.
SILENCE_SECONDS = 2


@contextmanager
def postgres() -> Iterator[tuple[str, Callable[[str], str]]]:
    """Yields a new server's URL, and a function that runs a query with one value."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # It refuses to run as root.
    as_user = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
    port = free_port()
    url = f"postgres://me@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as data, ExitStack() as stack:
        initdb = [*as_user, f"{programs}/initdb", "-D", data, "-U", "me", "-A", "trust"]
        subprocess.run(initdb, check=True, stdout=DEVNULL)
        serve = [f"{programs}/postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        server = stack.enter_context(subprocess.Popen(as_user + serve, stderr=DEVNULL))
        stack.callback(server.send_signal, signal.SIGQUIT)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while subprocess.call([programs / "pg_isready", "-qd", url]) != 0:
            wait_briefly(deadline)
        client = [f"{programs}/psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url]
        psql = stack.enter_context(subprocess.Popen(client, stdin=PIPE, stdout=PIPE, text=True))

        def ask(query: str) -> str:
            assert psql.stdin and psql.stdout
            print(f"{query};", file=psql.stdin, flush=True)
            return str(psql.stdout.readline().strip())

        yield url, ask


def to_postgres(
    program: str, case: Case, url: str, ask: Callable[[str], str], seconds: float
) -> float:
    """Rows per second in one run, whose table is then checked."""
    sub: Fields = {"socket_type": "sub", "topic": "orders", "format": case.framing}
    table: Fields = {"sqlx": {"url": url, "table": "orders", "auto_create_table": True}}
    with running(program, "input", sub, table, b"PUB") as link:
        # The subscription.
        link.recv(1024)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while ask("SELECT to_regclass('orders')") == "":
            wait_briefly(deadline)
        rate, count = feed(
            link,
            case.burst(frame(b"orders", MORE)),
            # The other query walks over every uncommitted row, which takes most of a core.
            lambda: int(ask("SELECT last_value FROM orders_id_seq")),
            lambda: int(ask("SELECT coalesce(max(id), 0) FROM orders")),
            # mq-bridge commits each message by itself, and would take minutes over a long backlog.
            BURST * (32 if case.framing == "json" else 4),
            seconds,
        )
    right = ask(f"SELECT count(*) FROM orders WHERE payload = '{case.payload()}'")
    if int(right) != count:
        sys.exit(f"the table holds {right} right rows of {count}")
    ask("DROP TABLE orders; CHECKPOINT; SELECT 1")
    return rate


@contextmanager
def filled_topic(size: int) -> Iterator[str]:
    """Yields the address of a new mock broker, whose topic `events` has payloads of this size."""
    command = [str(MOCK_KAFKA), "events", str(PARTITIONS)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as broker:
        assert broker.stdout
        address = broker.stdout.readline().strip()
        lines = (Case("raw", size).payload() + "\n").encode() * RECORDS_IN_TOPIC[size]
        fill = [str(ZESTMQ), "copy", "--from", "-", "--to", f"kafka://{address}?topic=events"]
        subprocess.run(fill, input=lines, check=True, stderr=DEVNULL)
        yield address


def from_kafka(program: str, case: Case, address: str) -> float:
    """Records per second that a subscriber gets in one run."""
    topic: Fields = {"kafka": {"url": address, "topic": "events", "group_id": str(uuid.uuid4())}}
    pub: Fields = {"socket_type": "pub", "format": case.framing}
    count = RECORDS_IN_TOPIC[case.size]
    received, length = bytearray(count * (2 * case.size + 200)), 0
    with running(program, "output", pub, topic, b"SUB") as link:
        link.sendall(frame(b"\x01"))
        link.settimeout(PATIENCE_SECONDS)
        link.recv(1, socket.MSG_PEEK)
        start = end = time.perf_counter()
        link.settimeout(SILENCE_SECONDS)
        with suppress(TimeoutError):
            while size := link.recv_into(memoryview(received)[length:]):
                length, end = length + size, time.perf_counter()
    payload = case.payload().replace('"', '\\"' if case.framing == "json" else '"')
    got = received.count(payload.encode(), 0, length)
    if got != count:
        print(f"{program} delivered {got} records of {count}", file=sys.stderr)
    return got / (end - start)


def main() -> None:
    """Times one of the two routes."""
    parser = parser_of(__doc__)
    parser.add_argument("server", choices=["postgres", "kafka"])
    args = parser.parse_args()
    with ExitStack() as servers:
        if args.server == "postgres":
            url, ask = servers.enter_context(postgres())
            compare(args, lambda program, case: to_postgres(program, case, url, ask, args.seconds))
        else:
            broker_for = cache(lambda size: servers.enter_context(filled_topic(size)))
            compare(args, lambda program, case: from_kafka(program, case, broker_for(case.size)))


if __name__ == "__main__":
    main()
