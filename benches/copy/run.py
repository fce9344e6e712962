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
from collections.abc import Iterator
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
READY = b"\x05READY\x0bSocket-Type\x00\x00\x00\x04PUSH"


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

    def burst(self) -> bytes:
        """BURST records as ZMTP."""
        if self.framing == "json":
            return frame(f"[{','.join([self.line()] * BURST)}]".encode())
        metadata = frame(json.dumps(METADATA).encode(), MORE) if self.framing != "raw" else b""
        return (metadata + frame(self.payload().encode())) * BURST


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


@contextmanager
def running(program: str, case: Case, output: Path) -> Iterator[socket.socket]:
    """Starts the program, and yields a connection to it that has finished its handshake."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    name, _, backend = program.partition(" ")
    pull = {"url": f"tcp://127.0.0.1:{port}", "socket_type": "pull", "bind": True}
    pull |= {"format": case.framing, "backend": backend or "try_omq"}
    route = output.with_name("route.yaml")
    route.write_text(
        json.dumps({"input": {"zeromq": pull}, "output": {"file": {"path": str(output)}}})
    )
    launcher = (
        [ZESTMQ, "copy", "--config"] if name == "zestmq" else [sys.executable, "-c", MQ_BRIDGE]
    )
    with subprocess.Popen([*map(str, launcher), route], stderr=subprocess.DEVNULL) as process:
        try:
            with connect(port) as link:
                yield link
        finally:
            process.kill()


def connect(port: int) -> socket.socket:
    """Connects as a PUSH socket, once the port is open."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            link = socket.create_connection(("127.0.0.1", port))
            break
        except ConnectionRefusedError:
            wait_briefly(deadline)
    link.sendall(GREETING)
    link.recv(len(GREETING), socket.MSG_WAITALL)
    link.sendall(frame(READY, COMMAND))
    _, length = link.recv(2, socket.MSG_WAITALL)
    link.recv(length, socket.MSG_WAITALL)
    return link


def wait_for_size(path: Path, size: int) -> None:
    """Returns when the file has grown to this size."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not path.exists() or path.stat().st_size < size:
        wait_briefly(deadline)


def measure(program: str, case: Case, seconds: float) -> float:
    """Records per second in one run, whose file is then checked."""
    burst, line = case.burst(), case.line() + "\n"
    burst_in_file = len(line) * BURST
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "records.jsonl")
        with running(program, case, output) as link:
            # One burst first, so that neither program's start is timed.
            link.sendall(burst)
            wait_for_size(output, burst_in_file)
            start, bursts = time.perf_counter(), 1
            while time.perf_counter() - start < seconds:
                link.sendall(burst)
                bursts += 1
                wait_for_size(output, burst_in_file * bursts - BYTES_AHEAD)
            wait_for_size(output, burst_in_file * bursts)
            elapsed = time.perf_counter() - start
        check(output, line, BURST * bursts)
    return BURST * (bursts - 1) / elapsed


def check(output: Path, expected: str, count: int) -> None:
    """Every line must be the expected one, apart from its id."""
    after_id = expected.index('","payload')
    ending = expected[after_id:].encode()
    with output.open("rb") as lines:
        right = sum(line[after_id:] == ending for line in lines)
    if right != count or output.stat().st_size != len(expected) * count:
        sys.exit(f"the file holds {right} right records of {count}")


def main() -> None:
    """Prints a table of medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each run sends")
    args = parser.parse_args()
    print(f"| Records per second | {' | '.join(PROGRAMS)} | Ratio to the faster |")
    print("|---" * (len(PROGRAMS) + 2) + "|")
    for name in args.case or CASES:
        runs = [
            [measure(program, CASES[name], args.seconds) for program in PROGRAMS]
            for _ in range(args.runs)
        ]
        ours, *theirs = (statistics.median(rates) for rates in zip(*runs, strict=True))
        cells = " | ".join(f"{rate:,.0f}" for rate in [ours, *theirs])
        print(f"| {name} | {cells} | {ours / max(theirs):.1f} |", flush=True)


if __name__ == "__main__":
    main()
