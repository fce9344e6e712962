"""Every cell."""

from . import everyday, one_host, python
from .cell import BEST, KIB, MIB, P99, Cell, Target, Transport, Work, size_text


def trio(zestmq: str = "current-thread", libzmq: str = "", omq: str = "try") -> dict[str, str]:
    return {"zestmq": zestmq, "libzmq": libzmq, "omq": omq}


def push(size: int, targets: tuple[Target, ...], transport: Transport = "tcp") -> Cell:
    settings = trio(omq="" if size == MIB else "try") | {
        "zeromq": "mt" if size == MIB else "",
        "monocoque": "coalesce,read=64",
        "rzmq": "",
        "bare": "chunk=256",
    }
    title = f"PUSH/PULL {size_text(size)}, {transport.upper()}"
    name = f"push:{transport}:{size}"
    return Cell(name, title, "throughput", "push", settings, targets, size, transport)


def pub(subscribers: int, libzmq: str, omq: str) -> Cell:
    settings = trio(libzmq=libzmq, omq=omq) | {"rzmq": "", "bare": "chunk=256"}
    title = f"PUB to {subscribers} SUB, 64 B, lossless"
    targets = (Target(6, "libzmq"), Target(3, "omq"))
    name = f"pub:tcp:64:{subscribers}"
    return Cell(name, title, "patterns", "pub", settings, targets, width=subscribers)


def front_end(name: str, title: str, chart: str, settings: dict[str, str], factor: float) -> Cell:
    """One way to call zestmq, against libzmq."""
    title = f"PUSH/PULL 64 B, {title}"
    return Cell(name, title, chart, "push", settings, (Target(factor, "libzmq"),))


def curve(size: int, omq: str) -> Cell:
    settings = trio(omq=omq)
    title = f"PUSH/PULL {size_text(size)}, CURVE"
    targets = (Target(2, "libzmq"), Target(1, "omq"))
    options: dict[str, int | None] = {"curve": None}
    return Cell(f"curve:{size}", title, "curve", "push", settings, targets, size, options=options)


def paced(rate: int) -> Cell:
    title = f"One way at {rate:,} messages/s, 64 B"
    return Cell(f"paced:{rate}", title, "percentiles", "paced", trio(), options={"rate": rate})


def working(
    name: str, title: str, measure: Work, micros: int, transport: Transport = "tcp"
) -> Cell:
    """A program that computes for `micros` for each message. A tokio ticker has no peer."""
    settings = {"zestmq-work": "multi-thread" if name.endswith(":mt") else "current-thread"}
    if measure in ("age", "loss"):
        settings["libzmq"] = ""
    limits = {"age": Target(1000, None), "loss": Target(0, None, wording="none")}
    return Cell(
        f"work:{name}",
        title,
        "work",
        measure,
        settings,
        (limits.get(measure, Target(5000, None)),),
        transport=transport,
        options={measure: None, "work": micros},
    )


def burst(name: str, title: str, settings: dict[str, str]) -> Cell:
    """Five sends, and then 5 ms of computing, which the messages must not have to wait out."""
    title = f"Age of 5 messages before 5 ms of work, {title}"
    options: dict[str, int | None] = {"age": None, "work": 5000, "burst": 5}
    if name == "asyncio":
        options["asyncio"] = None
    targets = (Target(350, None), Target(350, None, P99))
    return Cell(f"burst:{name}", title, "burst", "age", settings, targets, options=options)


def ticker(measure: Work, micros: int) -> Cell:
    call = measure.removeprefix("tick-")
    title = f"Lateness of a ticker beside {call} and {micros} µs of work"
    return working(f"{measure}:{micros}", title, measure, micros)


SMALL = (Target(6, "libzmq"), Target(3, "omq"), Target(1.2, "monocoque"))
ON_BOTH_LIBRARIES = {"zestmq-c": "", "libzmq": ""}
BLOCKING = trio("blocking", omq="blocking,try")
BUSY = (Target(4, "libzmq"), Target(1.5, "omq"))

ALL = [
    *everyday.CELLS,
    *python.CELLS,
    *one_host.CELLS,
    push(16, SMALL),
    push(64, SMALL),
    push(64, SMALL, "ipc"),
    push(KIB, (Target(5, "libzmq"), Target(1.5, BEST))),
    push(16 * KIB, (Target(4, "libzmq"), Target(1.5, BEST))),
    push(MIB, (Target(1, "libzmq"), Target(0.9, BEST, wording="within 10% of the best"))),
    pub(1, libzmq="", omq="try"),
    pub(8, libzmq="single", omq="mt,try"),
    Cell(
        "req:tcp:64",
        "REQ/REP 64 B, TCP",
        "percentiles",
        "req",
        trio(omq="exclusive") | {"zeromq": "", "monocoque": "", "rzmq": "", "bare": "tokio"},
        (
            Target(2.5, "libzmq"),
            Target(1 / 1.15, "bare", wording="within 15% of bare tokio"),
            Target(2, "libzmq", P99),
        ),
    ),
    front_end(
        "main:push",
        "in #[tokio::main]",
        "front-ends",
        trio("multi-thread", omq="mt,nospawn,try"),
        3,
    ),
    front_end("blocking:push", "blocking", "front-ends", BLOCKING, 3),
    Cell(
        "topics",
        "100,000 topics, 100 SUB, 64 B",
        "patterns",
        "pub",
        trio(libzmq="single", omq="io=2,try,pool"),
        (Target(3, "libzmq"), Target(1.5, "omq")),
        width=100,
        options={"topics": 100_000},
    ),
    Cell(
        "fan-in",
        "16 PUSH into one PULL, 64 B",
        "patterns",
        "push",
        trio(libzmq="single", omq="io=1,try"),
        BUSY,
        width=16,
    ),
    Cell(
        "dealer",
        "DEALER/ROUTER 64 B, 100 in flight",
        "patterns",
        "dealer",
        trio(libzmq="copy"),
        BUSY,
        width=100,
    ),
    curve(64, omq="try"),
    curve(16 * KIB, omq="io=2,try"),
    front_end("cabi:push", "one C program", "drop-ins", ON_BOTH_LIBRARIES, 2),
    Cell(
        "shim:push",
        "PUSH/PULL 64 B, one zeromq program",
        "drop-ins",
        "push",
        {"zestmq-shim": "", "zeromq": ""},
        (Target(2, "zeromq"),),
    ),
    paced(1_000),
    paced(100_000),
    working("age:mt", "Age after 1 ms of work, multi-thread", "age", 1000),
    working("age:inproc:mt", "Age after 1 ms of work, multi-thread, inproc", "age", 1000, "inproc"),
    working("loss", "Heartbeats behind a receiver that works 2 ms a message", "loss", 2000),
    burst("st", "one thread", {"zestmq-work": "current-thread", "libzmq": ""}),
    burst("mt", "multi-thread", {"zestmq-work": "multi-thread", "libzmq": ""}),
    burst("blocking", "blocking", {"zestmq-work": "blocking", "libzmq": ""}),
    burst("c", "C", ON_BOTH_LIBRARIES),
    burst("py", "Python", {"zestmq-py": "", "pyzmq": ""}),
    burst("asyncio", "asyncio", {"zestmq-py": "", "pyzmq": ""}),
    ticker("tick-recv", 10),
    ticker("tick-recv", 100),
    ticker("tick-send", 10),
    ticker("tick-send", 100),
    Cell(
        "idle:memory",
        "Each of 2,000 idle connections",
        "idle",
        "idle-memory",
        trio() | {"zeromq": ""},
        (Target(4, None),),
        width=2000,
    ),
    Cell(
        "idle:cpu",
        "An idle socket with 10 peers",
        "idle",
        "idle-cpu",
        trio(),
        (Target(0, None, wording="none"),),
        width=10,
    ),
]

CELLS = {cell.name: cell for cell in ALL}
HEADLINE = ("push:tcp:64", "day:topics", "req:tcp:64", "shm:three")
