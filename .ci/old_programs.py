#!/usr/bin/env python3
"""Type-checks the Rust in the docs and examples of an earlier commit against today's library."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

COMMIT = "6816b086ae8ecc9a978371d9a59fe8a96e4b830f"
ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "target/old-programs"
CRATES = [
    "bytes",
    "fastrand",
    "futures",
    "metrics_exporter_prometheus",
    "rustls",
    "tokio",
    "zestmq",
]

# The upgrade steps of CHANGELOG.md that these programs need, as old text and new text.
UPGRADES: dict[str, str] = {}

# Some blocks are fragments. These are the names that their pages take for granted.
SURROUNDINGS = """
use std::time::Duration;
use zestmq::{security::*, *};

struct Account { name: String, role: String }
async fn find_account(_: &PublicKey) -> Option<Account> { None }
struct Camera;
impl Camera { fn read_into(&self, _: &mut [u8]) {} }

async fn block(
    (pull, push, publisher): (Pull, Push, Pub),
    (mut jobs, pixels, camera): (Vec<String>, Vec<u8>, Camera),
    (runtime, secret_key): (tokio::runtime::Runtime, SecretKey),
) -> Result<(), Box<dyn std::error::Error>>
"""


def output(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def rust_blocks(markdown: str, languages: set[str]) -> Iterator[str]:
    for label, code in re.findall(r"^```(.*)\n((?s:.*?))^```$", markdown, re.MULTILINE):
        if label.removesuffix("no_run").rstrip(",") in languages:
            # rustdoc hides the lines that start with a hash, and compiles them.
            code = re.sub(r"^ *#( |$)", "", code, flags=re.MULTILINE)
            yield f"{SURROUNDINGS}{{ _ = {{\n{code}}}; Ok(()) }}"


def programs_in(path: str) -> list[str]:
    text = output("git", "show", f"{COMMIT}:{path}")
    for old, new in UPGRADES.items():
        text = text.replace(old, new)
    if path.endswith(".md"):
        return list(rust_blocks(text, {"rust"}))
    if "/examples/" in path:
        return [text]
    comments = re.findall(r"^ *//[/!] ?(.*\n)", text, re.MULTILINE)
    return list(rust_blocks("".join(comments), {"", "rust"}))


def write_programs() -> list[str]:
    """Writes each as a module that is named after its file, and returns the names."""
    names = []
    for path in output("git", "ls-tree", "-r", "--name-only", COMMIT).splitlines():
        if re.fullmatch(r".*\.md|sockets/(src|examples)/.*\.rs", path):
            for number, program in enumerate(programs_in(path), 1):
                names.append(re.sub(r"\W", "_", f"{path}_{number}"))
                (FOLDER / f"{names[-1]}.rs").write_text(program)
    return names


def library_flags() -> list[str]:
    # .ci/run has run this very command, so there it compiles nothing.
    lint = "cargo clippy --quiet --workspace --all-targets --message-format=json-render-diagnostics"
    messages = map(json.loads, output(*lint.split(), "--", "-D", "warnings").splitlines())
    libraries = {
        it["target"]["name"]: Path(it["filenames"][0])
        for it in messages
        if it["reason"] == "compiler-artifact"
        and it["target"]["kind"] == ["lib"]
        and not it["profile"]["test"]
    }
    externs = [f"--extern={name}={libraries[name]}" for name in CRATES]
    return [f"-Ldependency={libraries['zestmq'].parent}", *externs]


def main() -> None:
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, check=False).returncode:
        sys.exit(
            f"This check reads commit {COMMIT[:7]}, which is not here. "
            "Run it in a full clone: `git fetch --unshallow` makes one of a shallow clone."
        )
    FOLDER.mkdir(parents=True, exist_ok=True)
    names = write_programs()
    if not names:
        sys.exit(f"Found no program in commit {COMMIT[:7]}.")
    (FOLDER / "lib.rs").write_text("".join(f"mod {name};\n" for name in names))
    check = ["rustc", "--edition=2024", "--crate-type=lib", "--emit=metadata", "--cap-lints=allow"]
    if subprocess.run([*check, *library_flags(), "lib.rs"], cwd=FOLDER, check=False).returncode:
        sys.exit(
            f"A program of {COMMIT[:7]}, in {FOLDER}, no longer builds. "
            "If that is meant, give its upgrade step in CHANGELOG.md and in UPGRADES."
        )
    print(f"old-programs: {len(names)} passed, 0 failed")


if __name__ == "__main__":
    main()
