"""Compares what a suite recorded on the original library with what it recorded on ours.

Each line of a record is a name, a tab and a value. A repeated name is numbered from its second use.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path


def read(path: Path) -> dict[str, str]:
    uses: Counter[str] = Counter()
    record = {}
    for line in path.read_text().splitlines():
        if line and not line.startswith("#"):
            name, _, value = line.partition("\t")
            uses[name] += 1
            record[name if uses[name] == 1 else f"{name} #{uses[name]}"] = value
    return record


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("real", type=Path)
    parser.add_argument("ours", type=Path)
    parser.add_argument("--at-least", type=int, required=True, help="fewer means a broken baseline")
    parser.add_argument("--known", type=Path, help="values where ours is meant to differ")
    parser.add_argument("--only", help="expect only the lines that have this value on the original")
    arguments = parser.parse_args()

    real, ours = read(arguments.real), read(arguments.ours)
    if arguments.only:
        expected = {name: value for name, value in real.items() if value == arguments.only}
    else:
        expected = dict.fromkeys(ours, "(absent)") | real
    if len(expected) < arguments.at_least:
        print(f"Only {len(expected)} results on the original; {arguments.at_least} were due.")
        return 1
    known = read(arguments.known) if arguments.known else {}
    expected |= known

    wrong = [name for name, value in expected.items() if ours.get(name) != value]
    for name in wrong:
        print(f"{name}\n    expected: {expected[name]}\n    ours:     {ours.get(name, '(absent)')}")
    if known:
        print(f"{len(known)} results are held to {arguments.known.name} instead of the original.")
    print(f"{arguments.suite}: {len(expected) - len(wrong)} passed, {len(wrong)} failed")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
