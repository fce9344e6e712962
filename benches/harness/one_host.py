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
TWICE_OMQ = Target(2, "omq")
NEAR_ICEORYX = Target(1 / 3, "iceoryx2", wording="within 3× of iceoryx2")


def cell(
    name: str,
    title: str,
    pattern: Pattern,
    transport: Transport,
    *targets: Target,
    size: int = 64,
    peers: dict[str, str] | None = None,
    **options: int | None,
) -> Cell:
    return Cell(
        f"host:{name}",
        title,
        "latency" if pattern == "req" else "one-host",
        pattern,
        FRONT_ENDS | {"libzmq": ""} | (peers or {}),
        (*targets, NO_MORE_CPU),
        size,
        transport,
        options={"everyday": None} | options,
    )


def over(factor: float, tail: float) -> tuple[Target, Target]:
    return Target(factor, "libzmq"), Target(tail, "libzmq", P99)


def stream(size: int, factor: float, omq: str, iceoryx2: str) -> Cell:
    title = f"PUSH/PULL {size_text(size)}, IPC"
    targets = Target(factor, "libzmq"), TWICE_OMQ
    peers = {"omq": f"shm,{omq}", "iceoryx2": iceoryx2}
    return cell(f"push:{size}", title, "push", "ipc", *targets, size=size, peers=peers)


def one_way(rate: int, factor: float) -> Cell:
    return Cell(
        f"host:age:{rate}",
        f"One way over TCP at {rate // 1000} kHz, from a sender that computes",
        "one-way",
        "age",
        WORKING | {"libzmq": ""},
        (*over(factor, 1), NO_MORE_CPU),
        options={"age": None, "tally": None, "work": 1_000_000 // rate},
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


def broadcast(name: str, title: str, pattern: Pattern, factor: float, **options: int) -> Cell:
    return Cell(
        f"host:py:{name}",
        f"Python, 1 writer to 3 readers, {title}",
        "python",
        pattern,
        {"zestmq-py-cast": "", "vllm": "", "pyzmq-cast": ""},
        (Target(factor, "vllm"),),
        KIB,
        "ipc",
        width=3,
        options={"pause": 1000, **options},
    )


def relay(name: str, title: str, *words: str) -> Cell:
    return Cell(
        f"host:py:{name}",
        f"zmq.proxy, 8 MiB, {title}",
        "python",
        "relay",
        {"zestmq-py": "", "pyzmq": ""},
        (Target(1.2, "pyzmq"),),
        8 * MIB,
        # With a HWM of 1,000, libzmq could queue 8 GiB in each socket.
        options={"no-copy": None, "hwm": 4} | dict.fromkeys(words),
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
    cell(
        "req:ipc",
        "REQ/REP 64 B, IPC",
        "req",
        "ipc",
        *over(20, 5),
        TWICE_OMQ,
        NEAR_ICEORYX,
        peers={"omq": "shm,try", "iceoryx2": "spin"},
    ),
    cell("req:tcp", "REQ/REP 64 B, TCP", "req", "tcp", *over(5, 2)),
    cell(
        "req:paused",
        "REQ/REP over IPC, once a millisecond",
        "req",
        "ipc",
        Target(2, "libzmq"),
        pause=1000,
    ),
    stream(64, 8, "try,hwm=10000", "queue=256"),
    stream(KIB, 8, "try", "queue=256"),
    stream(16 * KIB, 6, "try,hwm=64,loan=256", "spin"),
    stream(MIB, 2.5, "try,hwm=2,loan=8", "spin,queue=2"),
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
    broadcast("broadcast", "1 kHz", "broadcast", 1),
    broadcast("silence", "silent", "silence", 10, silence=2),
    relay("relay", "one library"),
    relay("relay:mixed", "between pyzmq ends", "wheel-ends"),
]
