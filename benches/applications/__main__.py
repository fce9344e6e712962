"""Measures whole applications on libzmq and on zestmq in turns, and prints a table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import Failed
from harness.drivers import OUR_PREFIX, ROOT, WHEELS_BACKEND, WORK, call

HERE = Path(__file__).resolve().parent
VENV = WORK / "applications"
LIBRARIES = ("libzmq", "zestmq")
# Each figure's heading, and its number of decimals.
FIGURES = {"wall": ("Wall time, s", 2), "cpu": ("CPU, s", 2), "memory": ("Peak memory, MiB", 0)}
# Only loopback, only its own processes in /proc, and a host name that needs no DNS.
CONTAINED = (
    *("unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && hostname localhost && exec timeout 120 "$@"', "sh"),
)

Run = dict[str, float]


@dataclass(frozen=True)
class Application:
    python: Path
    environments: dict[str, dict[str, str]]
    module: str
    arguments: tuple[str, ...] = ()

    def run(self, library: str) -> Run:
        program = (str(self.python), "-m", f"applications.{self.module}")
        command = (*CONTAINED, *program, *self.arguments)
        with tempfile.TemporaryDirectory() as home:
            paths = {"HOME": home, "PYTHONPATH": str(HERE.parent)}
            environment = os.environ | self.environments[library] | paths
            done = subprocess.run(
                command, cwd=home, env=environment, capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise Failed(f"{self.module} failed on {library}:\n{done.stdout}{done.stderr}")
            result = json.loads(Path(home, "result.json").read_text())
        if result["libraries"] != [library]:
            raise Failed(f"{self.module} ran on {result['libraries']} in place of {library}")
        return {figure: result[figure] for figure in FIGURES}


def on_pyzmq(module: str) -> Application:
    backends = {"libzmq": {"PYZMQ_BACKEND": WHEELS_BACKEND}, "zestmq": {"PYZMQ_BACKEND": "zestmq"}}
    return Application(VENV / "bin/python", backends, module)


def gnu_radio(*arguments: int) -> Application:
    preloads = {"libzmq": {}, "zestmq": {"LD_PRELOAD": str(OUR_PREFIX / "lib/libzmq.so.5")}}
    return Application(Path("/usr/bin/python3"), preloads, "radio", tuple(map(str, arguments)))


APPLICATIONS = {
    "jupyter": on_pyzmq("notebook"),
    "ipyparallel": on_pyzmq("cluster"),
    "gnuradio": gnu_radio(200_000_000),
    "gnuradio-paced": gnu_radio(20_000_000, 10_000_000),
}


def build() -> None:
    call(ROOT / "tests/need", "gnuradio", "iproute2=ip")
    call(ROOT / "compat/libzmq/install", OUR_PREFIX, capture=True)
    call(sys.executable, "-m", "venv", VENV)
    install = (VENV / "bin/pip", "install", "--quiet", "--disable-pip-version-check")
    call(*install, "--requirement", HERE / "requirements.txt", ROOT / "compat/python")


def measure(application: Application, count: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {library: [] for library in LIBRARIES}
    for turn in range(count):
        for library in LIBRARIES[:: -1 if turn % 2 else 1]:
            runs[library].append(application.run(library))
    return runs


def summary(values: list[float], decimals: int) -> str:
    middle, low, high = (f"{pick(values):.{decimals}f}" for pick in (median, min, max))
    return f"{middle} ({low}–{high})"


def print_rows(name: str, runs: dict[str, list[Run]]) -> None:
    for figure, (heading, decimals) in FIGURES.items():
        theirs, ours = ([run[figure] for run in runs[library]] for library in LIBRARIES)
        change = median(ours) / median(theirs) - 1
        cells = (name, heading, summary(theirs, decimals), summary(ours, decimals))
        print(f"| {' | '.join(cells)} | {change:+.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/applications/run", description=__doc__)
    parser.add_argument("-a", "--applications", nargs="+", choices=APPLICATIONS)
    parser.add_argument("--runs", type=int, default=5, help="on each library (default: 5)")
    parser.add_argument("--no-build", action="store_true", help="use what was built last")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not arguments.no_build:
        build()
    print("| Application | Figure | libzmq | zestmq | Change |\n|---|---|--:|--:|--:|")
    for name in arguments.applications or APPLICATIONS:
        print_rows(name, measure(APPLICATIONS[name], arguments.runs))


try:
    main()
except Failed as error:
    sys.exit(str(error))
