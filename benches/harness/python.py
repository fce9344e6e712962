"""The cells that run one Python program on pyzmq's wheel, on zestmq's backend and on pyomq."""

from .cell import MIB, Cell, Pattern, Target


def cell(name: str, title: str, factor: float, *words: str, pattern: Pattern = "push") -> Cell:
    settings = {"zestmq-py": "", "pyzmq": "", "pyomq": ""}
    targets = (Target(factor, "pyzmq"),)
    options: dict[str, int | None] = dict.fromkeys(words)
    return Cell(
        f"py:{name}", f"Python, {title}", "python", pattern, settings, targets, 64, options=options
    )


def large(name: str, title: str, factor: float, ours: str = "") -> Cell:
    settings = {"zestmq-py": ours, "pyzmq": "", "pyomq": ""}
    targets = (Target(factor, "pyzmq"),)
    title = f"Python, 1 MiB with copy=False, {title}"
    return Cell(
        f"py:{name}",
        title,
        "python",
        "push",
        settings,
        targets,
        MIB,
        "ipc" if ours else "tcp",
        # With a HWM of 1,000 such frames, the time goes to page faults and cache misses.
        options={"no-copy": None, "hwm": 4},
    )


CELLS = [
    cell("64", "PUSH/PULL 64 B", 3),
    cell("frames", "three frames", 10, "frames"),
    cell("asyncio:64", "asyncio, PUSH/PULL 64 B", 12, "asyncio"),
    cell("asyncio:frames", "asyncio, three frames", 12, "asyncio", "frames"),
    cell("req", "REQ/REP 64 B", 1.5, pattern="req"),
    cell("asyncio:req", "asyncio, REQ/REP 64 B", 1.5, "asyncio", pattern="req"),
    large("large", "TCP", 1),
    large("shm", "shm:// against ipc://", 3, "shm"),
]
