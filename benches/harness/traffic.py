"""One run of a cell, and how many messages it should carry."""

import os
import select
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import Failed
from .cell import CPU, IDLE_CPU, LOST, P50, P99, PEAK, RATE, Cell
from .delay import delayed
from .drivers import GNU_TIME, Driver
from .process import Process, started, unused_endpoint
from .results import Sample

# The role that binds, the role that dials, and the one of them that prints the result.
ROLES = {
    "push": ("pull", "push", "pull"),
    "paced": ("pull", "push", "pull"),
    "age": ("pull", "push", "pull"),
    "loss": ("pull", "push", "pull"),
    "tick-recv": ("pull", "push", "pull"),
    "tick-send": ("pull", "push", "push"),
    "deal": ("push", "pull", "pull"),
    "proxy": ("pull", "push", "pull"),
    "relay": ("pull", "push", "pull"),
    "broadcast": ("pub", "sub", "sub"),
    "silence": ("pub", "sub", "sub"),
    "pub": ("pub", "sub", "sub"),
    "lossy": ("pub", "sub", "pub"),
    "req": ("rep", "req", "req"),
    "dealer": ("router", "dealer", "dealer"),
}
MOST_GROWTH = 50
# Far more than the queues and the kernel hold.
LOSS_MESSAGES = 300_000


@dataclass(frozen=True)
class Traffic:
    cell: Cell
    driver: Driver
    mode: str
    timeout: float

    def messages(self, count: int) -> int:
        if self.cell.pattern in ("push", "deal", "pub", "broadcast", "silence"):
            return count * self.cell.width
        return count * (self.cell.options.get("clients") or 1)

    def run(self, count: int) -> Sample:
        cell, (binder, dialler, reporter) = self.cell, ROLES[self.cell.pattern]
        if cell.transport == "inproc":
            binder = dialler = reporter = f"{binder}+{dialler}"
        words, environment = self.driver.invocation(cell, self.mode)
        with ExitStack() as stack:
            peaks = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            processes: dict[str, Process] = {}

            def start(role: str, address: str) -> Process:
                # A child's peak memory starts at its parent's, so the parent must be small.
                timed = [GNU_TIME, "--format=%M", f"--output={peaks / role}", *words, role]
                timed += map(str, (address, cell.size, count, cell.width))
                processes[role] = stack.enter_context(started(timed, environment))
                return processes[role]

            endpoint = stack.enter_context(unused_endpoint(cell.transport))
            endpoint.wait_for(start(binder, endpoint.address), self.timeout)
            if cell.pattern in ("proxy", "relay"):
                back, endpoint = endpoint, stack.enter_context(unused_endpoint(cell.transport))
                proxy = start("proxy", f"{endpoint.address},{back.address}")
                endpoint.wait_for(proxy, self.timeout)
            address = endpoint.address
            if cell.delay:
                address = stack.enter_context(delayed(address, cell.delay))
            if dialler != binder:
                start(dialler, address)
            cpu_seconds, printed = finish(processes, reporter, self.timeout)
            cpu = counted_cpu(cell, cpu_seconds, printed)
            peak_kib = sum(int((peaks / role).read_text()) for role in processes)

        messages = self.messages(count)
        sample = figures(cell, printed[reporter], messages)
        if cpu is None:
            return sample
        cost = {"messages": messages, CPU.key: cpu / messages * 1e9, PEAK.key: peak_kib / 1024}
        return sample | cost

    def least_count(self) -> int:
        """Enough to overflow the queues, and to send every topic."""
        cell = self.cell
        if cell.pattern == "req":
            return 300
        messages = max(cell.options.get("topics") or 0, min(20_000, 2**25 // cell.size))
        return max(2, messages // self.messages(1))

    def samples(self, seconds: float) -> Iterator[Sample]:
        """Runs that last about `seconds`, each sized by the one before."""
        while self.cell.pattern == "loss":
            yield self.run(LOSS_MESSAGES)
        while micros := self.cell.options.get("work"):
            burst = self.cell.options.get("burst") or 1
            yield self.run(burst * max(10, int(seconds * 1e6 / micros)))
        while pause := self.cell.options.get("pause"):
            yield self.run(max(10, int(seconds * 1e6 / pause)))
        while rate := self.cell.options.get("rate"):
            yield self.run(max(10, int(rate * seconds)))
        count = self.least_count()
        while True:
            start = time.monotonic()
            sample = self.run(count)
            if RATE.key in sample:
                took = sample["messages"] / sample[RATE.key]
            else:
                # On a busy host the mean can be many times the median.
                took = max(count * sample[P50.key] / 1e6, (time.monotonic() - start) / 4)
            # A short burst can sit in the buffers and look faster than it is. So such a run does
            # not count, and the next one grows by a limited step.
            count = max(self.least_count(), int(count * min(MOST_GROWTH, seconds / took)))
            if took >= seconds / 2:
                yield sample


def finish(
    processes: dict[str, Process], reporter: str, timeout: float
) -> tuple[dict[str, float], dict[str, bytes]]:
    """Waits for clean exits. Returns each role's CPU seconds, and what it printed."""
    deadline = time.monotonic() + timeout
    cpu_seconds: dict[str, float] = {}
    with ExitStack() as stack:
        running = {os.pidfd_open(process.pid): role for role, process in processes.items()}
        for descriptor in running:
            stack.callback(os.close, descriptor)
        while running:
            exited = select.select(list(running), [], [], max(0, deadline - time.monotonic()))[0]
            if not exited:
                raise Failed(f"{' and '.join(running.values())} not finished in {timeout:g} s")
            role = running.pop(exited[0])
            _, status, usage = os.wait4(processes[role].pid, 0)
            processes[role].returncode = code = os.waitstatus_to_exitcode(status)
            if code:
                raise Failed(f"{role} exited with {code}")
            cpu_seconds[role] = usage.ru_utime + usage.ru_stime
            if role == reporter:
                for process in processes.values():
                    assert process.stdin
                    process.stdin.close()
    return cpu_seconds, {role: it.stdout.read() for role, it in processes.items() if it.stdout}


def counted_cpu(cell: Cell, seconds: dict[str, float], printed: dict[str, bytes]) -> float | None:
    """The CPU seconds that the messages cost, if they can be told from the drivers' own."""

    def left_out(role: str) -> float:
        try:
            return float(printed[role])
        except ValueError:
            raise Failed(f"{role} printed {printed[role][:80]!r} instead of seconds") from None

    if cell.pattern == "paced":
        # The sender spins between messages.
        return seconds["pull"]
    if cell.pattern == "relay":
        return seconds["proxy"] - left_out("proxy")
    if "tally" in cell.options:
        return sum(seconds.values()) - left_out("push")
    return None if "work" in cell.options or cell.pattern == "silence" else sum(seconds.values())


def figures(cell: Cell, printed: bytes, messages: int) -> Sample:
    try:
        first, second = map(float, printed.split())
    except ValueError:
        raise Failed(f"printed {printed[:80]!r} instead of two numbers") from None
    if LOST in cell.metrics:
        return {LOST.key: messages - second}
    if P99 in cell.metrics:
        return {P50.key: first, P99.key: second}
    if second != messages:
        raise Failed(f"delivered {second:.0f} of {messages} messages")
    return {(IDLE_CPU if IDLE_CPU in cell.metrics else RATE).key: first}
