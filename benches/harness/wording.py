"""Figures, ratios and names as the table and the charts print them."""

import math

from .cell import BEST, Metric, Target
from .drivers import DRIVERS, driver_of
from .results import Entry

LARGER_UNITS = {"/s": ["/s", "k/s", "M/s", "G/s"], "ns": ["ns", "µs", "ms"], "µs": ["µs", "ms"]}


def three_digits(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 10 else 2}f}"


def figure(value: float, metric: Metric) -> str:
    units = LARGER_UNITS.get(metric.unit, [metric.unit])
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{three_digits(value)} {units[0]}"


def ratio(value: float) -> str:
    """Rounded down, so that a near miss never reads as the target."""
    places = 1 if value >= 3 else 2
    return f"{math.floor(round(value * 10**places, 6)) / 10**places:.{places}f}×"


def label(name: str, entry: Entry) -> str:
    driver = driver_of(name)
    text = DRIVERS[driver].label if driver in DRIVERS else driver
    if name != driver:
        return f"{text} ({entry.mode})"
    if driver == "omq" and "shm" in entry.mode:
        return f"{text} over shm://"
    return f"{text}, manual flush" if "coalesce" in entry.mode else text


def target(goal: Target, metric: Metric) -> str:
    if goal.wording:
        return goal.wording
    if goal.peer is None:
        return f"at most {goal.factor:g} {metric.unit}"
    peer = "the best" if goal.peer == BEST else goal.peer
    if goal.factor == 1:
        return f"level with {peer}"
    return f"{goal.factor:g}× {'' if metric.higher_is_better else 'lower than '}{peer}"
