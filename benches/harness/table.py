"""The results as Markdown."""

import html
from collections.abc import Iterable, Iterator
from statistics import quantiles

from . import wording
from .cell import CPU, PEAK, Cell, Metric
from .cells import CELLS
from .drivers import is_ours
from .results import Entry, Origin, Results, in_order
from .verdicts import advantage, judge

RATIOS_NOTE = """\
How many times better zestmq's median is. In brackets: the middle half of the ratios of single runs."""
TARGETS_NOTE = """\
Medians. The ratio after a peer's figure says how many times better zestmq did; below 1 it lost.
"The best" is the best other library. The bare socket has no library, and shows the limit."""
DETAILS_NOTE = """\
CPU time and peak memory cover both processes from start to exit, setting up included. Where the
sender is paced it spins, so the CPU time is the receiver's alone. Where it computes, that time is
left out. In the cells for `zmq.proxy` the CPU time is the relay's alone, once it has started."""


def escaped(text: object) -> str:
    return html.escape(" ".join(str(text).split()), quote=False).replace("|", "&#124;")


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def median_text(entry: Entry, metric: Metric) -> str:
    spread = entry.spread(metric)
    return wording.figure(spread.median, metric).replace(" ", "\xa0") if spread else "failed"


def target_row(cell: Cell, entries: dict[str, Entry], ours: str, metric: Metric) -> list[str]:
    def compared(peer: str) -> str:
        ratio = advantage(entries[ours], entries[peer], metric)
        return median_text(entries[peer], metric) + (f" ({wording.ratio(ratio)})" if ratio else "")

    title = [cell.title]
    if len(cell.metrics) > 1:
        title.append(metric.name)
    if (label := wording.label(ours, entries[ours])) != "zestmq":
        title.append(label)
    columns = [compared(peer) if peer in entries else "" for peer in ("libzmq", "omq")]
    others = [
        f"{escaped(wording.label(name, entry))}: {compared(name)}"
        for name, entry in entries.items()
        if not is_ours(name) and name not in ("libzmq", "omq")
    ]
    verdicts = [
        f"{wording.target(target, metric)}: {judge(cell, entries, ours, target)}"
        for target in cell.targets
        if (target.metric or cell.metrics[0]) == metric
    ]
    return [
        escaped("; ".join(title)),
        f"**{median_text(entries[ours], metric)}**",
        *columns,
        "<br>".join(others),
        "<br>".join(verdicts).replace(": missed", ": **missed**"),
    ]


def target_rows(results: Results) -> Iterator[list[str]]:
    for name, measured in results.items():
        for ours in filter(is_ours, measured.entries):
            for metric in CELLS[name].metrics:
                yield target_row(CELLS[name], measured.entries, ours, metric)


def ratio_text(ours: Entry, peer: Entry, metric: Metric) -> str:
    """The ratio of the medians, and the middle half of the ratios of runs that took turns."""
    if not (ratio := advantage(ours, peer, metric)):
        return ""
    sign = 1 if metric.higher_is_better else -1
    pairs = ((a[metric.key], b[metric.key]) for a, b in zip(ours.runs, peer.runs, strict=False))
    turns = [(mine / theirs) ** sign for mine, theirs in pairs if mine and theirs]
    if len(turns) < 2:
        return wording.ratio(ratio)
    low, _, high = quantiles(turns, method="inclusive")
    return f"{wording.ratio(ratio)} ({low:.1f}–{high:.1f})"


def ratio_rows(results: Results) -> Iterator[list[str]]:
    for name, measured in results.items():
        entries, metric = measured.entries, CELLS[name].metrics[0]
        for ours in filter(is_ours, entries):
            ratios = {
                peer: text
                for peer, entry in entries.items()
                if not is_ours(peer) and (text := ratio_text(entries[ours], entry, metric))
            }
            libzmq = ratios.pop("libzmq", "")
            others = (f"{wording.label(peer, entries[peer])}: {ratios[peer]}" for peer in ratios)
            label = wording.label(ours, entries[ours])
            title = escaped(CELLS[name].title + f"; {label}" * (label != "zestmq"))
            yield [title, median_text(entries[ours], metric), libzmq, escaped("; ".join(others))]


def detail_rows(results: Results) -> Iterator[list[str]]:
    for name, measured in results.items():
        metric = CELLS[name].metrics[0]
        for driver, entry in measured.entries.items():
            spread = entry.spread(metric)
            ends = (spread.low, spread.high) if spread else ()
            failures = [f"failed: {escaped(reason)}" for reason in entry.failures]
            yield [
                f"`{name}`",
                escaped(wording.label(driver, entry)),
                escaped(entry.mode),
                median_text(entry, metric),
                " to ".join(wording.figure(end, metric) for end in ends),
                *(median_text(entry, cost) if entry.spread(cost) else "" for cost in (CPU, PEAK)),
                "<br>".join([str(len(entry.runs)), *failures]),
            ]


def origin_rows(results: Results) -> Iterator[list[str]]:
    origins: list[Origin] = []
    for origin in (measured.origin for measured in results.values()):
        if origin in origins:
            continue
        origins.append(origin)
        names = [f"`{name}`" for name, measured in results.items() if measured.origin == origin]
        yield [
            "all" if len(names) == len(results) else ", ".join(names),
            f"<code>{escaped(origin.command)}</code>",
            escaped(origin.date),
            escaped(origin.hardware),
            escaped(", ".join(f"{name} {version}" for name, version in origin.versions.items())),
        ]


def markdown(results: Results) -> str:
    results = in_order(results)
    details = ["Cell", "Driver", "Setting", "Median", "Range", "CPU/message", "Peak memory", "Runs"]
    parts = [
        "## Ratios",
        RATIOS_NOTE,
        table(["Cell", "zestmq", "Over libzmq", "Over others"], ratio_rows(results)),
        "## Targets",
        TARGETS_NOTE,
        table(["Cell", "zestmq", "libzmq", "omq", "Others", "Target"], target_rows(results)),
        "## Spread and cost",
        DETAILS_NOTE,
        table(details, detail_rows(results)),
        "## How it was measured",
        table(["Cells", "Command", "Date", "Hardware", "Versions"], origin_rows(results)),
    ]
    return "\n\n".join(parts) + "\n"
