"""The results file: every run of every cell, with where and how each cell was measured."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from . import Failed
from .cell import Metric
from .cells import CELLS

# One run's figures, by metric key.
Sample = dict[str, float]


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float


@dataclass
class Entry:
    """One driver's runs of one cell."""

    mode: str
    runs: list[Sample] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Spread]:
        columns = {key: [run[key] for run in self.runs] for key in (self.runs or [{}])[0]}
        return {key: Spread(median(all_), min(all_), max(all_)) for key, all_ in columns.items()}

    def spread(self, metric: Metric) -> Spread | None:
        return self.summary().get(metric.key)


@dataclass(frozen=True)
class Origin:
    """The invocation that measured a cell."""

    command: str
    date: str
    hardware: str
    versions: dict[str, str]


@dataclass
class Measured:
    origin: Origin
    entries: dict[str, Entry]


# By cell name. A cell is only ever replaced whole: ratios hold within one invocation alone.
Results = dict[str, Measured]


def in_order(results: Results) -> Results:
    return {name: results[name] for name in CELLS if name in results}


def save(results: Results, path: Path) -> None:
    cells = {}
    for name, measured in in_order(results).items():
        cells[name] = cell = asdict(measured)
        for key, entry in measured.entries.items():
            cell["entries"][key]["summary"] = {k: asdict(s) for k, s in entry.summary().items()}
    path.write_text(json.dumps({"cells": cells}, indent=1) + "\n")


def finite(figure: float) -> float:
    if not math.isfinite(figure):
        raise ValueError(f"a figure is {figure}")
    return float(figure)


def load(path: Path) -> Results:
    results = {}
    try:
        for name, cell in json.loads(path.read_bytes())["cells"].items():
            if name not in CELLS:
                raise Failed(f"{path}: there is no cell {name!r}")
            entries = {}
            for key, entry in cell["entries"].items():
                runs = [{k: finite(figure) for k, figure in run.items()} for run in entry["runs"]]
                entries[key] = Entry(entry["mode"], runs, entry["failures"])
                entries[key].summary()
            results[name] = Measured(Origin(**cell["origin"]), entries)
    except OSError as error:
        raise Failed(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failed(f"{path} is not a results file: {type(error).__name__}: {error}") from error
    return results
