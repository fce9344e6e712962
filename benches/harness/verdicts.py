"""Ratios between drivers, and whether they reach a cell's targets."""

from typing import Literal

from .cell import BEST, Cell, Metric, Target
from .drivers import driver_of, is_ours
from .results import Entry

Verdict = Literal["met", "missed", "not measured"]


def advantage(ours: Entry, peer: Entry, metric: Metric) -> float | None:
    """How many times better our median is, whichever way the metric points."""
    mine, theirs = ours.spread(metric), peer.spread(metric)
    if not (mine and theirs and mine.median > 0 and theirs.median > 0):
        return None
    return mine.median / theirs.median if metric.higher_is_better else theirs.median / mine.median


def least_advantage(
    cell: Cell, entries: dict[str, Entry], ours: str, target: Target
) -> float | None:
    """The ratio to the target's peer at its best setting; None while any contender is missing."""
    peers = {target.peer}
    if target.peer == BEST:
        peers = {name for name in cell.settings if not is_ours(name) and name != "bare"}
    ratios = {
        name: ratio
        for name, entry in entries.items()
        if driver_of(name) in peers
        and (ratio := advantage(entries[ours], entry, target.metric or cell.metrics[0]))
    }
    return min(ratios.values()) if set(map(driver_of, ratios)) == peers else None


def judge(cell: Cell, entries: dict[str, Entry], ours: str, target: Target) -> Verdict:
    spread = entries[ours].spread(target.metric or cell.metrics[0])
    if entries[ours].failures or not spread:
        return "missed"
    if target.peer is None:
        return "met" if spread.median <= target.factor else "missed"
    ratio = least_advantage(cell, entries, ours, target)
    return "not measured" if ratio is None else "met" if ratio >= target.factor else "missed"
