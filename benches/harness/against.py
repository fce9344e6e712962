"""A rival for each of our drivers: another checkout's, or the same with no extensions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

from . import Failed
from .cells import CELLS
from .drivers import ROOT, Driver, call, is_ours
from .results import Results
from .verdicts import advantage

# Goes before the name of one of our entries to make that of the other checkout's.
PREFIX = "other-"


@dataclass(frozen=True)
class Checkout:
    root: Path

    def cells(self) -> set[str]:
        """The cells that it has. For any other, its drivers would quietly do different work."""
        listing = call(self.root / "benches/run", "--help", capture=True).partition("\ncells:\n")[2]
        return {line.split()[0] for line in listing.partition("\n\n")[0].splitlines()}

    def extend(self, planned: dict[str, dict[str, str]]) -> None:
        """Adds an entry for each of ours."""
        shared = [planned[name] for name in self.cells() & planned.keys()]
        if not any(is_ours(entry) for modes in shared for entry in modes):
            raise Failed(f"{self.root} has none of the selected cells and drivers")
        for modes in shared:
            modes |= {PREFIX + entry: mode for entry, mode in modes.items() if is_ours(entry)}

    def driver(self, ours: Driver) -> Driver:
        """The same driver, as it was last built there."""
        environment = {
            name: str(self.moved(Path(value))) if Path(value).is_relative_to(ROOT) else value
            for name, value in ours.environment.items()
        }
        script = self.moved(ours.script) if ours.script else None
        program = self.moved(ours.program)
        return replace(ours, program=program, script=script, environment=environment, builds=())

    def moved(self, path: Path) -> Path:
        return self.root / path.relative_to(ROOT)

    def version(self) -> str:
        if not (self.root / ".git").exists():
            return "unknown"
        return call("git", "-C", self.root, "describe", "--always", "--dirty", capture=True)


class Plain(Checkout):
    """This checkout with its extensions off, which shows what sessions cost."""

    def cells(self) -> set[str]:
        """A stream of replies cannot do without them."""
        return super().cells() - {"rpc:stream"}

    def driver(self, ours: Driver) -> Driver:
        return replace(ours, environment=ours.environment | {"ZESTMQ_EXTENSIONS": "off"})

    def version(self) -> str:
        return "the same, with ZESTMQ_EXTENSIONS=off"


def comparison(results: Results) -> Iterator[str]:
    """A line for each cell that both checkouts ran, and then the mean and the worst of them."""
    ratios = {}
    for name, measured in results.items():
        entries = measured.entries
        for ours in (entry for entry in entries if PREFIX + entry in entries):
            title = f"{name} {ours}"
            if ratio := advantage(entries[ours], entries[PREFIX + ours], CELLS[name].metrics[0]):
                ratios[title] = ratio
                yield f"{title:36}{ratio:7.3f}×"
            else:
                yield f"{title:36} no ratio: a figure is zero, or missing"
    if ratios:
        yield f"{f'geometric mean of {len(ratios)}':36}{geometric_mean(ratios.values()):7.3f}×"
        worst = min(ratios, key=ratios.__getitem__)
        yield f"{'worst':36}{ratios[worst]:7.3f}×  {worst}"
