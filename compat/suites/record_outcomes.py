"""A pytest plugin that writes each test's outcome, and each libzmq that was loaded, to files."""

from pathlib import Path

import pytest

outcomes: dict[str, str] = {}


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if outcomes.get(report.nodeid, "passed") == "passed":
        outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish() -> None:
    lines = (f"{test}\t{outcome}\n" for test, outcome in outcomes.items())
    Path("outcomes").write_text("".join(lines))
    maps = Path("/proc/self/maps").read_text().splitlines()
    loaded = {line[line.index("/") :] for line in maps if "/libzmq" in line}
    Path("loaded").write_text("\n".join(loaded))
