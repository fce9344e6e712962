"""What a cell is: a workload, the drivers' settings for it, and its targets."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Work = Literal["age", "loss", "tick-recv", "tick-send"]
Stream = Literal["push", "deal", "proxy", "pub", "lossy", "dealer"]
Broadcast = Literal["broadcast", "silence"]
Pattern = Literal["req", "paced", "relay", "idle-memory", "idle-cpu"] | Stream | Work | Broadcast
Transport = Literal["tcp", "ipc", "inproc"]
KIB, MIB = 1024, 1024 * 1024
BEST = "best"


@dataclass(frozen=True)
class Metric:
    """A figure that every run of a cell yields."""

    key: str
    name: str
    unit: str
    higher_is_better: bool = False


RATE = Metric("rate", "messages a second", "/s", higher_is_better=True)
P50 = Metric("p50_us", "median latency", "µs")
P99 = Metric("p99_us", "99th percentile", "µs")
LOST = Metric("lost", "messages lost", "lost")
CPU = Metric("cpu_ns", "CPU per message", "ns")
PEAK = Metric("peak_mib", "peak memory", "MiB")
IDLE_MEMORY = Metric("connection_kib", "resident memory", "KiB")
IDLE_CPU = Metric("idle_cpu_us", "CPU time a second", "µs/s")

METRICS: dict[Pattern, tuple[Metric, ...]] = {
    **dict.fromkeys(get_args(Stream), (RATE,)),
    "req": (P50, P99),
    "paced": (P50, P99),
    "age": (P50, P99),
    "broadcast": (P50, P99),
    "silence": (IDLE_CPU,),
    "relay": (CPU, RATE),
    "loss": (LOST,),
    "tick-recv": (P99,),
    "tick-send": (P99,),
    "idle-memory": (IDLE_MEMORY,),
    "idle-cpu": (IDLE_CPU,),
}


@dataclass(frozen=True)
class Target:
    """zestmq must be `factor` times as good as `peer` or, with no peer, at most `factor`."""

    factor: float
    peer: str | None
    # The cell's first metric, unless given.
    metric: Metric | None = None
    wording: str | None = None


@dataclass(frozen=True)
class Cell:
    """One workload. `settings` gives each driver's MODE: the fastest found for this workload."""

    name: str
    title: str
    chart: str
    pattern: Pattern
    settings: dict[str, str]
    targets: tuple[Target, ...] = ()
    size: int = 64
    transport: Transport = "tcp"
    # Subscribers, pushers, requests in flight or idle connections.
    width: int = 1
    # Options of `zestmq perf`, which reach the other drivers as words of MODE.
    options: dict[str, int | None] = field(default_factory=dict)
    # The seconds by which a relay delays each direction.
    delay: float = 0

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS[self.pattern]


def size_text(size: int) -> str:
    scale, unit = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{size // scale} {unit}"
