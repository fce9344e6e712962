"""The cells for latency and for `ipc://`, most of them through each front end."""

from dataclasses import replace

from .cell import CPU, KIB, MIB, P99, Cell, Pattern, Target, Transport, size_text

FRONT_ENDS = {
    "zestmq-app": "",
    "zestmq-main": "main",
    "zestmq-blocking": "blocking",
    "zestmq-c": "",
}
WORKING = {
    "zestmq-work": "current-thread",
    "zestmq-work-main": "main",
    "zestmq-work-blocking": "blocking",
    "zestmq-c": "",
}
NO_MORE_CPU = Target(1, "libzmq", CPU)


def cell(
    name: str,
    title: str,
    pattern: Pattern,
    transport: Transport,
    *targets: Target,
    size: int = 64,
    **options: int | None,
) -> Cell:
    return Cell(
        f"host:{name}",
        title,
        "round-trips" if pattern == "req" else "one-host",
        pattern,
        FRONT_ENDS | {"libzmq": ""},
        (*targets, NO_MORE_CPU),
        size,
        transport,
        options={"everyday": None} | options,
    )


def over(factor: float, tail: float) -> tuple[Target, Target]:
    return Target(factor, "libzmq"), Target(tail, "libzmq", P99)


def stream(size: int, factor: float) -> Cell:
    title = f"PUSH/PULL {size_text(size)}, IPC"
    return cell(f"push:{size}", title, "push", "ipc", Target(factor, "libzmq"), size=size)


def one_way(rate: int, factor: float) -> Cell:
    return Cell(
        f"host:age:{rate}",
        f"One way over TCP at {rate // 1000} kHz, from a sender that computes",
        "round-trips",
        "age",
        WORKING | {"libzmq": ""},
        over(factor, 1),
        options={"age": None, "work": 1_000_000 // rate},
    )


def python(name: str, title: str, pattern: Pattern, factor: float, *words: str) -> Cell:
    return Cell(
        f"host:py:{name}",
        f"Python over IPC, {title}",
        "python",
        pattern,
        {"zestmq-py": "", "pyzmq": ""},
        (Target(factor, "pyzmq"), Target(1, "pyzmq", CPU)),
        transport="ipc",
        options=dict.fromkeys(words),
    )


ROUTER = cell(
    "router",
    "ROUTER to 16 DEALER over IPC, 8 in flight, 200 B",
    "dealer",
    "ipc",
    size=200,
    clients=16,
)

CELLS = [
    cell("req:ipc", "REQ/REP 64 B, IPC", "req", "ipc", *over(20, 5)),
    cell("req:tcp", "REQ/REP 64 B, TCP", "req", "tcp", *over(5, 2)),
    cell(
        "req:paused",
        "REQ/REP over IPC, once a millisecond",
        "req",
        "ipc",
        Target(2, "libzmq"),
        pause=1000,
    ),
    stream(64, 8),
    stream(KIB, 8),
    stream(16 * KIB, 6),
    stream(MIB, 2.5),
    one_way(1_000, 1.7),
    one_way(10_000, 2),
    one_way(50_000, 1),
    replace(
        ROUTER,
        settings={"zestmq-app": "", "libzmq": ""},
        targets=(Target(10, "libzmq"), NO_MORE_CPU),
        width=8,
    ),
    python("req", "REQ/REP 64 B", "req", 8),
    python("asyncio:req", "asyncio, REQ/REP 64 B", "req", 3, "asyncio"),
    python("frames", "three frames", "push", 10, "frames"),
]
