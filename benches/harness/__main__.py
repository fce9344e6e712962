"""Builds zestmq and its peers, measures them in turns, and writes JSON, a table and charts."""

import argparse
import math
import os
import shlex
import signal
import sys
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from . import Failed, charts, results, table, wording
from .against import PREFIX, Checkout, Plain, comparison
from .cell import CPU, P99, PEAK, RATE, Cell
from .cells import CELLS
from .drivers import DRIVERS, ROOT, WORK, Driver, build, check_engine, driver_of, is_ours
from .measure import Effort, measure, origin
from .process import busy
from .results import Entry, Measured, Results
from .verdicts import advantage, judge

FULL = Effort(runs=5, seconds=0.6, timeout=30)
QUICK = Effort(runs=2, seconds=0.2, timeout=30)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def natural(text: str) -> int:
    return int(positive(str(int(text))))


def parse() -> argparse.Namespace:
    cells = "\n".join(f"  {cell.name:20} {cell.title}" for cell in CELLS.values())
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog=f"cells:\n{cells}\n\ndrivers:\n  {' '.join(DRIVERS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    many = partial(option, action="extend", nargs="+", default=[])
    many("-c", "--cells", metavar="GLOB", help="only these cells")
    many("-d", "--drivers", metavar="DRIVER[:MODE]", help="only these drivers")
    option("--quick", action="store_true", help=f"{QUICK.runs} runs of {QUICK.seconds} s")
    option("-n", "--runs", type=natural, help=f"runs for each driver and cell ({FULL.runs})")
    option("-s", "--seconds", type=positive, help=f"length of a run ({FULL.seconds})")
    option("--timeout", type=positive, help=f"seconds before a run fails ({FULL.timeout})")
    option("--busy", type=natural, metavar="N", help="measure beside N processes that never sleep")
    option("--no-build", action="store_true", help="use the drivers as they were last built")
    option(
        "--zestmq", type=Path, default=os.environ.get("ZESTMQ"), help="use this binary ($ZESTMQ)"
    )
    option(
        "--against",
        type=lambda path: Checkout(Path(path).resolve()),
        metavar="PATH",
        help="also measure the builds of this other checkout, and compare",
    )
    option(
        "--against-plain",
        action="store_const",
        const=Plain(ROOT),
        dest="against",
        help="also measure with ZESTMQ_EXTENSIONS=off, and compare",
    )
    many("--merge", type=Path, metavar="JSON", help="keep these files' cells; the last wins")
    option("--no-run", action="store_true", help="only write the merged results, or OUT's again")
    option("-o", "--out", type=Path, default=WORK / "results", help="(target/benches/results)")
    args = parser.parse_args()
    chosen = args.cells or args.drivers or args.quick or args.runs or args.seconds or args.timeout
    if args.no_run and (chosen or args.busy or args.against):
        parser.error("--no-run goes with --merge and --out alone")
    return args


def plan(globs: list[str], chosen: list[str]) -> dict[str, dict[str, str]]:
    """Each selected cell's entries, with their modes."""
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in CELLS):
            raise Failed(f"no cell matches {glob!r}; --help lists them")
    planned = {}
    for name, cell in CELLS.items():
        modes = {
            entry: entry.partition(":")[2] if ":" in entry else cell.settings[entry]
            for entry in chosen or cell.settings
            if driver_of(entry) in cell.settings
        }
        if modes and any(fnmatchcase(name, glob) for glob in globs or ["*"]):
            planned[name] = modes
    for entry in chosen:
        if not any(entry in modes for modes in planned.values()):
            raise Failed(f"no selected cell has a driver {driver_of(entry)!r}; --help lists them")
    return planned


def prepare(names: set[str], args: argparse.Namespace) -> dict[str, Driver]:
    drivers = {name: driver for name, driver in DRIVERS.items() if name in names}
    if args.zestmq and "zestmq" in drivers:
        drivers["zestmq"] = replace(drivers["zestmq"], program=args.zestmq.resolve(), builds=())
    for name in sorted(names - drivers.keys()):
        drivers[name] = args.against.driver(DRIVERS[name.removeprefix(PREFIX)])
    if not args.no_build:
        build(drivers.values())
    for name, driver in drivers.items():
        check_engine(name, driver)
    return drivers


def command(args: argparse.Namespace, effort: Effort) -> str:
    """The command that repeats this measurement, without this machine's paths."""
    words = ["benches/run", "--runs", str(effort.runs), "--seconds", f"{effort.seconds:g}"]
    words += ["--busy", str(effort.busy)] if effort.busy else []
    for option, values in (("--cells", args.cells), ("--drivers", args.drivers)):
        words += [option, *values] if values else []
    rival = ["--against-plain"] if isinstance(args.against, Plain) else ["--against", "PATH"]
    return shlex.join(words + rival * bool(args.against))


def show(cell: Cell, entries: dict[str, Entry]) -> None:
    ours, first = next(filter(is_ours, entries), None), cell.metrics[0]
    for name, entry in entries.items():
        line = f"  {name:26}"
        if spread := entry.spread(first):
            ratio = advantage(entries[ours], entry, first) if ours and name != ours else None
            ends = " to ".join(wording.figure(end, first) for end in (spread.low, spread.high))
            line += f"{wording.figure(spread.median, first):>10} "
            line += f"{wording.ratio(ratio) if ratio else '':>6}  {ends:22}"
        for tag, metric in (("p99", P99), ("rate", RATE), ("cpu", CPU), ("peak", PEAK)):
            if metric != first and (spread := entry.spread(metric)):
                line += f"  {tag} {wording.figure(spread.median, metric):8}"
        print(line.rstrip(), *(f" FAILED: {reason}" for reason in entry.failures))
    for name in filter(is_ours, entries):
        for target in cell.targets:
            metric = target.metric or first
            goal = f"{name}, {metric.name}, {wording.target(target, metric)}"
            print(f"  {judge(cell, entries, name, target)}: {goal}")


def write(measured: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results.save(measured, folder / "results.json")
    (folder / "results.md").write_text(table.markdown(measured), encoding="utf-8")
    charts.write(measured, folder)


def run(args: argparse.Namespace) -> None:
    measured: Results = {}
    for path in args.merge or [args.out / "results.json"] * args.no_run:
        measured |= results.load(path)
    if args.no_run:
        write(measured, args.out)
        return

    given = {it.name: value for it in fields(Effort) if (value := vars(args)[it.name])}
    effort = replace(QUICK if args.quick else FULL, **given)
    planned = plan(args.cells, args.drivers)
    if args.against:
        args.against.extend(planned)
    drivers = prepare({driver_of(entry) for modes in planned.values() for entry in modes}, args)
    invocation = origin(command(args, effort), drivers, effort.busy)
    if args.against:
        invocation.versions["other checkout"] = args.against.version()
    failed = []
    for name, modes in planned.items():
        print(f"{name}: {CELLS[name].title}", flush=True)
        with busy(effort.busy):
            entries = measure(CELLS[name], modes, drivers, effort)
        show(CELLS[name], entries)
        failed += [f"{key} in {name}" for key, entry in entries.items() if entry.failures]
        measured[name] = Measured(invocation, entries)
        # After every cell, so that an interrupted run keeps what it has.
        write(measured, args.out)
    if args.against:
        print(f"How many times better than {args.against.version()}:")
        print(*comparison({name: measured[name] for name in planned}), sep="\n")
    print(f"Results are in {args.out}")
    if failed:
        raise Failed(f"runs failed: {', '.join(failed)}")


if __name__ == "__main__":
    # As an exception, which ends the drivers on its way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(parse())
    except (Failed, OSError) as error:
        sys.exit(f"benches/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
