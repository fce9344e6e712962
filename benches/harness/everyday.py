"""The cells whose zestmq driver is an outside program, built with Cargo's default profile."""

from dataclasses import replace

from .cell import KIB, MIB, Cell, Pattern, Target, Transport


def cell(
    name: str,
    title: str,
    factor: float,
    *words: str,
    pattern: Pattern = "push",
    size: int = 200,
    width: int = 1,
    transport: Transport = "tcp",
    ours: str = "",
) -> Cell:
    """`words` are the workload's part of MODE. A name that ends in `:c` is for the C library."""
    settings = {"zestmq-c" if name.endswith(":c") else "zestmq-app": ours, "libzmq": ""}
    pairs = (word.partition("=") for word in ("everyday", *words))
    options = {key: int(value) if value else None for key, _, value in pairs}
    chart = "inproc" if transport == "inproc" else "everyday"
    targets = (Target(factor, "libzmq"),)
    return Cell(
        f"day:{name}", title, chart, pattern, settings, targets, size, transport, width, options
    )


def inproc(name: str, title: str, factor: float, pattern: Pattern = "push") -> Cell:
    mode = "" if name.endswith(":c") else "blocking"
    return cell(name, title, factor, pattern=pattern, size=64, transport="inproc", ours=mode)


def shared(name: str, title: str, factor: float, size: int, width: int, mode: str = "shm") -> Cell:
    # A HWM of 1,000 such frames would have libzmq spend its time on page faults.
    settings = {
        "zestmq-app": mode,
        "ipc": mode.replace("shm", "").strip(","),
        "libzmq": "hwm=4",
        "iceoryx2": "",
    }
    pattern: Pattern = "push" if width == 1 else "pub"
    options: dict[str, int | None] = {"everyday": None, "whole": None}
    targets = (Target(factor, "ipc"),)
    return Cell(
        f"shm:{name}", title, "shm", pattern, settings, targets, size, "ipc", width, options
    )


def draft(name: str, title: str, factor: float, pattern: Pattern, *words: str) -> Cell:
    plain = cell(name, title, factor, "draft", *words, pattern=pattern, size=64)
    settings = {"zestmq-app": "", "libzmq-draft": ""}
    return replace(plain, settings=settings, targets=(Target(factor, "libzmq-draft"),))


def calls(name: str, title: str, pattern: Pattern, width: int, *targets: Target) -> Cell:
    peers = {target.peer: "" for target in targets if target.peer}
    settings = {"zestmq-app": "rpc", **peers}
    return Cell(f"rpc:{name}", title, "patterns", pattern, settings, targets, 200, width=width)


def beyond(factor: float) -> tuple[Target, Target]:
    return Target(factor, "tonic"), Target(factor, "tarpc")


MOST_OF_THE_RATE = Target(0.7, "sockets", wording="70% of DEALER/ROUTER")
MOST_OF_A_FEED = Target(0.7, "sockets", wording="70% of PUB/SUB")
NEAR_THE_ROUND_TRIP = Target(1 / 1.15, "sockets", wording="within 15% of REQ/REP")

CELLS = [
    cell("64", "PUSH/PULL 64 B", 6, size=64),
    cell("200", "PUSH/PULL 200 B", 6),
    cell("512", "PUSH/PULL 512 B", 6, size=512),
    cell("mixed", "PUSH/PULL 24 B to 1.5 KiB, mixed", 6, "mixed", size=1536),
    cell("16384", "PUSH/PULL 16 KiB", 4, size=16 * KIB),
    replace(cell("delay", "PUSH/PULL 200 B, delayed by 20 ms each way", 1), targets=(), delay=0.02),
    cell("frames", "Three frames of 12, 40 and 200 B", 6, "frames"),
    cell("deal", "One PUSH to 4 PULL, 200 B", 6, "deal", pattern="deal", width=4),
    cell("topics", "1,000 topics to 4 SUB, 200 B", 6, "topics=1000", pattern="pub", width=4),
    cell(
        "router",
        "ROUTER to 16 DEALER, 8 in flight, 200 B",
        4,
        "clients=16",
        pattern="dealer",
        width=8,
    ),
    cell("tasks", "4 tasks share a PUSH, multi-thread, 200 B", 4, width=4, ours="multi-thread"),
    cell("proxy", "Through a proxy, 200 B", 3, pattern="proxy"),
    cell("proxy:c", "Through zmq_proxy, 200 B", 1.5, pattern="proxy"),
    cell("curve:64", "CURVE, 64 B", 1.5, "curve", size=64),
    cell("curve:16384", "CURVE, 16 KiB", 1.5, "curve", size=16 * KIB),
    replace(
        cell("tls", "TLS against libzmq's CURVE, 16 KiB", 3, size=16 * KIB),
        settings={"zestmq-tls": "tls", "libzmq": "curve"},
    ),
    cell("ws:64", "WebSocket, 64 B", 3, "ws", size=64),
    cell("ws:16384", "WebSocket, 16 KiB", 3, "ws", size=16 * KIB),
    draft("client", "CLIENT/SERVER round trip, 64 B", 2, "req"),
    draft("radio", "RADIO/DISH, 64 B", 4, "pub", "group"),
    cell("batch:64", "Batches of 100, 64 B", 6, size=64, ours="batch=100"),
    cell("batch:200", "Batches of 100, 200 B", 6, ours="batch=100"),
    inproc("inproc", "inproc between threads, 64 B", 2),
    inproc("inproc:c", "inproc between C threads, 64 B", 1.5),
    inproc("inproc:req", "inproc round trip between threads, 64 B", 2, "req"),
    shared("one", "1 MiB to one receiver", 4, MIB, 1),
    shared("three", "6 MB to three subscribers", 4, 6_000_000, 3),
    shared("loan", "1 MiB to one receiver, on loan", 8, MIB, 1, "shm,loan"),
    calls("tasks", "200 tasks share a client, 200 B", "dealer", 200, MOST_OF_THE_RATE, *beyond(5)),
    calls("lap", "One call's round trip, 200 B", "req", 1, NEAR_THE_ROUND_TRIP, *beyond(2)),
    calls("stream", "A stream of replies, 200 B", "pub", 1, MOST_OF_A_FEED, Target(5, "tonic")),
    Cell(
        "stalled",
        "A lossy PUB's sends beside a stalled SUB, 200 B",
        "patterns",
        "lossy",
        {"zestmq-app": "stalled", "unstalled": ""},
        (Target(1 / 1.25, "unstalled", wording="within 25% of the cost without it"),),
        200,
        options={"lossy": None},
    ),
]
