#!/usr/bin/env python3
"""Times `zestmq copy` and mq-bridge on one route file: from a bound PULL to a file.

    tests/run --setup && cargo build --release -p zestmq-cli
    target/test-venv/bin/python benches/copy/run.py

The sender writes ZMTP that it encoded beforehand, so it leaves the cores to the program being
timed. The clock runs from the first message until the file holds every record. The sender stops
after a set time, and keeps at most a set amount ahead of the file, so that slow runs end too.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ZESTMQ = Path(__file__).resolve().parents[2] / "target/release/zestmq"
MQ_BRIDGE = "import sys, mq_bridge; mq_bridge.Route.from_file(sys.argv[1]).run()"
PROGRAMS = ["zestmq", "mq-bridge omq", "mq-bridge zmq"]
METADATA = {"source": "orders"}
# The records in one write, and in one array of the json format: mq-bridge's default batch.
BURST = 512
BYTES_AHEAD = 4 << 20
PATIENCE_SECONDS = 60

MORE, LONG, COMMAND = 1, 2, 4
GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
READY = b"\x05READY\x0bSocket-Type"

Fields = dict[str, object]


@dataclass(frozen=True)
class Case:
    """A format on the wire, and the size of each payload."""

    framing: str
    size: int

    def payload(self) -> str:
        """JSON text, which has quotes for the file's format to escape."""
        fields = "".join(
            f'"field{n:03}":"some ordinary value",' for n in range(self.size // 33 - 1)
        )
        return ("{" + fields + '"rest":"').ljust(self.size - 2, "x") + '"}'

    def line(self) -> str:
        """A record as JSON. In the file, its id may differ."""
        record: dict[str, object] = {"message_id": str(uuid.UUID(int=1)), "payload": self.payload()}
        if self.framing != "raw":
            record["metadata"] = METADATA
        return json.dumps(record, separators=(",", ":"))

    def burst(self, topic: bytes = b"") -> bytes:
        """BURST records as ZMTP, each message after these bytes."""
        if self.framing == "json":
            return topic + frame(f"[{','.join([self.line()] * BURST)}]".encode())
        metadata = frame(json.dumps(METADATA).encode(), MORE) if self.framing != "raw" else b""
        return (topic + metadata + frame(self.payload().encode())) * BURST


CASES = {
    f"{framing}-{size}": Case(framing, size)
    for framing in ["raw_framed", "raw", "json"]
    for size in [100, 1024]
}


def frame(body: bytes, flags: int = 0) -> bytes:
    """A ZMTP frame."""
    if len(body) < 256:
        return bytes([flags, len(body)]) + body
    return bytes([flags | LONG]) + len(body).to_bytes(8, "big") + body


def wait_briefly(deadline: float) -> None:
    """Sleeps for a moment, or gives up."""
    if time.monotonic() > deadline:
        sys.exit("the program did not finish")
    time.sleep(0.001)


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(
    program: str, side: str, ours: Fields, other_end: Fields, peer_type: bytes
) -> Iterator[socket.socket]:
    """Starts the program with a bound socket on one side, and yields a peer's connection to it."""
    port = free_port()
    name, _, backend = program.partition(" ")
    bound = {"url": f"tcp://127.0.0.1:{port}", "bind": True, "backend": backend or "try_omq"}
    ends = {"input": other_end, "output": other_end} | {side: {"zeromq": bound | ours}}
    launcher = (
        [ZESTMQ, "copy", "--config"] if name == "zestmq" else [sys.executable, "-c", MQ_BRIDGE]
    )
    with tempfile.TemporaryDirectory() as directory:
        route = Path(directory, "route.yaml")
        route.write_text(json.dumps(ends))
        with subprocess.Popen([*map(str, launcher), route], stderr=subprocess.DEVNULL) as process:
            try:
                with connect(port, peer_type) as link:
                    yield link
            finally:
                process.kill()


def connect(port: int, socket_type: bytes) -> socket.socket:
    """Connects as a socket of this type once the port is open, and shakes hands."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            link = socket.create_connection(("127.0.0.1", port))
            break
        except ConnectionRefusedError:
            wait_briefly(deadline)
    link.sendall(GREETING)
    link.recv(len(GREETING), socket.MSG_WAITALL)
    link.sendall(frame(READY + len(socket_type).to_bytes(4, "big") + socket_type, COMMAND))
    _, length = link.recv(2, socket.MSG_WAITALL)
    link.recv(length, socket.MSG_WAITALL)
    return link


def feed(
    link: socket.socket,
    burst: bytes,
    taken: Callable[[], int],
    stored: Callable[[], int],
    ahead: int,
    seconds: float,
) -> tuple[float, int]:
    """Sends bursts, at most `ahead` records beyond those taken. Returns the rate and the count."""

    def wait_for(count: int, counter: Callable[[], int]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while counter() < count:
            wait_briefly(deadline)

    # One burst first, so that neither program's start is timed.
    link.sendall(burst)
    wait_for(BURST, stored)
    start, sent = time.perf_counter(), BURST
    while time.perf_counter() - start < seconds:
        link.sendall(burst)
        sent += BURST
        wait_for(sent - ahead, taken)
    wait_for(sent, stored)
    return (sent - BURST) / (time.perf_counter() - start), sent


def measure(program: str, case: Case, seconds: float) -> float:
    """Records per second in one run, whose file is then checked."""
    line = case.line() + "\n"
    pull: Fields = {"socket_type": "pull", "format": case.framing}
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "records.jsonl")
        output.touch()

        def stored() -> int:
            return output.stat().st_size // len(line)

        with running(program, "input", pull, {"file": {"path": str(output)}}, b"PUSH") as link:
            ahead = BYTES_AHEAD // len(line)
            rate, count = feed(link, case.burst(), stored, stored, ahead, seconds)
        check(output, line, count)
    return rate


def check(output: Path, expected: str, count: int) -> None:
    """Every line must be the expected one, apart from its id."""
    after_id = expected.index('","payload')
    ending = expected[after_id:].encode()
    with output.open("rb") as lines:
        right = sum(line[after_id:] == ending for line in lines)
    if right != count or output.stat().st_size != len(expected) * count:
        sys.exit(f"the file holds {right} right records of {count}")


def parser_of(description: str | None) -> argparse.ArgumentParser:
    """The options that every route has."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each run sends")
    return parser


def compare(args: argparse.Namespace, rate_of: Callable[[str, Case], float]) -> None:
    """Prints a table of medians."""
    print(f"| Records per second | {' | '.join(PROGRAMS)} | Ratio to the faster |")
    print("|---" * (len(PROGRAMS) + 2) + "|")
    for name in args.case or CASES:
        runs = [[rate_of(program, CASES[name]) for program in PROGRAMS] for _ in range(args.runs)]
        ours, *theirs = (statistics.median(rates) for rates in zip(*runs, strict=True))
        cells = " | ".join(f"{rate:,.0f}" for rate in [ours, *theirs])
        print(f"| {name} | {cells} | {ours / max(theirs):.1f} |", flush=True)


def main() -> None:
    """Times the route to a file."""
    args = parser_of(__doc__).parse_args()
    compare(args, lambda program, case: measure(program, case, args.seconds))


if __name__ == "__main__":
    main()
