"""Measuring a cell: the drivers take turns, so that a slow spell of the host touches them all."""

import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from . import Failed, idle
from .cell import Cell
from .drivers import ROOT, Driver, call, driver_of, version
from .results import Entry, Origin, Sample
from .traffic import ROLES, Traffic

# Each failure may cost a whole timeout, so a driver gets no more turns after this many.
MOST_FAILURES = 2


@dataclass(frozen=True)
class Effort:
    runs: int
    seconds: float
    timeout: float
    # Processes that compete for the CPUs.
    busy: int = 0


def samples(cell: Cell, driver: Driver, mode: str, effort: Effort) -> Iterator[Sample]:
    if cell.pattern in ROLES:
        yield from Traffic(cell, driver, mode, effort.timeout).samples(effort.seconds)
    else:
        while True:
            yield idle.run(cell, driver, mode, effort.seconds, effort.timeout)


def measure(
    cell: Cell, modes: dict[str, str], drivers: dict[str, Driver], effort: Effort
) -> dict[str, Entry]:
    entries = {name: Entry(mode) for name, mode in modes.items()}
    sources: dict[str, Iterator[Sample]] = {}
    for _ in range(effort.runs):
        for name, entry in entries.items():
            if len(entry.failures) == MOST_FAILURES:
                continue
            if name not in sources:
                sources[name] = samples(cell, drivers[driver_of(name)], entry.mode, effort)
            try:
                entry.runs.append({key: round(n, 2) for key, n in next(sources[name]).items()})
            except Failed as reason:
                entry.failures.append(str(reason))
                del sources[name]
    return entries


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    return f"{processor}, {cores} cores, {memory:.0f} GiB, Linux {kernel}"


def origin(command: str, drivers: dict[str, Driver], busy: int) -> Origin:
    versions = {name: text for name, driver in drivers.items() if (text := version(name, driver))}
    versions["rustc"] = call("rustc", "--version", capture=True).split()[1]
    if (ROOT / ".git").exists():
        versions["checkout"] = call("git", "describe", "--always", "--dirty", capture=True)
    host = hardware() + (f", busy processes: {busy}" if busy else "")
    return Origin(command, f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", host, versions)
