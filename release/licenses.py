#!/usr/bin/env python3
"""Prints the licences of the crates that are linked into a package: licenses.py PACKAGE TARGET"""

import json
import re
import subprocess
import sys
from pathlib import Path

NOTICE = re.compile("licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def cargo(*words: str) -> str:
    return subprocess.check_output(["cargo", *words, "--locked"], text=True)


def main(package: str, target: str) -> None:
    tree = cargo(
        *("tree", "--package", package, "--target", target),
        *("--edges", "normal,no-proc-macro", "--prefix", "none"),
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", target))
    for crate in metadata["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            print(f"==== {crate['name']} {crate['version']}: {crate['license']}\n")
            for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
                if NOTICE.match(file.name) and file.is_file():
                    print(file.read_text(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
