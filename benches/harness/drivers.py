"""The programs under test: where each is, how it is built and started, and its version."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import Failed
from .cell import Cell

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benches/peers"
RPC_PEERS = ROOT / "benches/calls"
WORK = ROOT / "target/benches"
LIBZMQ_DRIVER = WORK / "libzmq"
DRAFT_PREFIX = ROOT / "target/draft-libzmq"
TLS_PEM = WORK / "tls.pem"
OUR_PREFIX = WORK / "prefix"
PYTHON = WORK / "venv/bin/python"
VLLM_VERSION = "0.36.0"
VLLM_WHEEL = WORK / f"vllm-{VLLM_VERSION}-cp311-abi3-manylinux_2_28_x86_64.whl"
GNU_TIME = "/usr/bin/time"

Command = tuple[str | Path, ...]


@dataclass(frozen=True)
class Driver:
    """A program that keeps the contract in benches/README.md."""

    label: str
    program: Path
    builds: tuple[Command, ...]
    crate: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # `zestmq perf` takes options where the others read MODE.
    is_perf: bool = False
    # What `program` interprets.
    script: Path | None = None

    def invocation(self, cell: Cell, mode: str) -> tuple[list[str], dict[str, str]]:
        """The words that go before ROLE, and the environment."""
        options = [name if n is None else f"{name}={n}" for name, n in cell.options.items()]
        words = [str(word) for word in (self.program, self.script) if word]
        if self.is_perf:
            words += ["perf", "--bare", f"--runtime={mode}", *(f"--{word}" for word in options)]
        return words, {**os.environ, **self.environment, "MODE": ",".join([mode, *options])}


def cargo(manifest: Path, target: Path, *words: str) -> Command:
    paths = ("--manifest-path", manifest / "Cargo.toml", "--target-dir", target)
    return ("cargo", "build", "--release", *paths, *words)


def rust_peer(label: str, binary: str, crate: str | None) -> Driver:
    build = cargo(PEERS, WORK / "peers", "--locked")
    return Driver(label, WORK / "peers/release" / binary, (build,), crate)


def outside(label: str, folder: str) -> Driver:
    build = cargo(ROOT / "benches" / folder, WORK / "outside")
    return Driver(label, WORK / "outside/release" / folder, (build,))


def rpc_peer(crate: str) -> Driver:
    build = cargo(RPC_PEERS, WORK / "outside", "--locked")
    return Driver(crate, WORK / "outside/release" / crate, (build,), crate)


def python(label: str, *builds: Command, script: str = "driver.py", **environment: str) -> Driver:
    folder = ROOT / "benches/python"
    venv = (sys.executable, "-m", "venv", PYTHON.parents[1])
    peers = (*PIP_INSTALL, "--requirement", folder / "requirements.txt")
    return Driver(label, PYTHON, (venv, peers, *builds), None, environment, script=folder / script)


PIP_INSTALL: Command = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
INSTALL_OURS: Command = (*PIP_INSTALL, ROOT / "compat/python")
# Only a Python file is read from the wheel, so the same one serves every machine.
DOWNLOAD_VLLM: Command = (
    *(PYTHON, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"),
    *("--platform=manylinux_2_28_x86_64", "--dest", WORK, f"vllm=={VLLM_VERSION}"),
)
WHEELS_BACKEND = "zmq.backend.cython"
C_SOURCES = (PEERS / "libzmq.c", PEERS / "everyday.c")
COMPILE_C: Command = ("cc", "-O2", "-pthread", *C_SOURCES, "-lzmq", "-o", LIBZMQ_DRIVER)
COMPILE_DRAFT: Command = (
    *("cc", "-O2", "-pthread", "-DZMQ_BUILD_DRAFT_API", f"-I{DRAFT_PREFIX}/include", *C_SOURCES),
    *(f"-L{DRAFT_PREFIX}/lib", f"-Wl,-rpath,{DRAFT_PREFIX}/lib", "-lzmq", "-o", WORK / "draft"),
)
MAKE_CERTIFICATE: Command = (
    *("openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=benchmark"),
    *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
    *("-keyout", TLS_PEM, "-out", TLS_PEM),
)
EVERYDAY = outside("zestmq", "everyday")
WORKING = Driver(
    "zestmq",
    ROOT / "target/release/examples/work",
    (cargo(ROOT / "benches", ROOT / "target", "--example", "work"),),
)

DRIVERS = {
    "zestmq": Driver(
        "zestmq",
        ROOT / "target/release/zestmq",
        (cargo(ROOT / "cli", ROOT / "target"),),
        is_perf=True,
    ),
    "zestmq-app": EVERYDAY,
    "zestmq-tls": replace(
        EVERYDAY, builds=(*EVERYDAY.builds, MAKE_CERTIFICATE), environment={"TLS_PEM": str(TLS_PEM)}
    ),
    "ipc": outside("zestmq over ipc://", "everyday"),
    "sockets": outside("zestmq's plain sockets", "everyday"),
    "unstalled": outside("zestmq with none stalled", "everyday"),
    "zestmq-main": replace(EVERYDAY, label="zestmq in tokio::main"),
    "zestmq-blocking": replace(EVERYDAY, label="zestmq, blocking"),
    "zestmq-work": WORKING,
    "zestmq-work-main": replace(WORKING, label="zestmq in tokio::main"),
    "zestmq-work-blocking": replace(WORKING, label="zestmq, blocking"),
    "zestmq-c": Driver(
        "zestmq's libzmq.so.5",
        LIBZMQ_DRIVER,
        (COMPILE_C, (ROOT / "compat/libzmq/install", OUR_PREFIX)),
        environment={"LD_LIBRARY_PATH": str(OUR_PREFIX / "lib")},
    ),
    "zestmq-shim": Driver(
        "zestmq's shim", WORK / "peers/release/zmqrs-shim", (cargo(PEERS / "shim", WORK / "peers"),)
    ),
    "libzmq": Driver("libzmq", LIBZMQ_DRIVER, (COMPILE_C,)),
    "libzmq-draft": Driver(
        "libzmq", WORK / "draft", ((ROOT / "tests/draft-libzmq",), COMPILE_DRAFT)
    ),
    "omq": rust_peer("omq", "omq", "omq-tokio"),
    "zeromq": rust_peer("zeromq", "zmqrs", "zeromq"),
    "monocoque": rust_peer("monocoque", "monocoque", "monocoque-rs"),
    "rzmq": rust_peer("rzmq", "rzmq", "rzmq"),
    "bare": rust_peer("bare socket", "bare", None),
    "tonic": rpc_peer("tonic"),
    "tarpc": rpc_peer("tarpc"),
    "iceoryx2": outside("iceoryx2", "iceoryx"),
    "zestmq-py": python("zestmq", INSTALL_OURS, PYZMQ_BACKEND="zestmq"),
    "pyzmq": python("pyzmq", PYZMQ_BACKEND=WHEELS_BACKEND),
    "pyomq": python("pyomq", LIBRARY="pyomq"),
    "zestmq-py-cast": python("zestmq", INSTALL_OURS, script="broadcast.py", PYZMQ_BACKEND="zestmq"),
    "pyzmq-cast": python("pyzmq", script="broadcast.py", PYZMQ_BACKEND=WHEELS_BACKEND),
    "vllm": python(
        "vLLM",
        DOWNLOAD_VLLM,
        script="broadcast.py",
        PYZMQ_BACKEND=WHEELS_BACKEND,
        VLLM_WHEEL=str(VLLM_WHEEL),
    ),
}


def driver_of(entry: str) -> str:
    """An entry in a cell is DRIVER or, at a setting that the user chose, DRIVER:MODE."""
    return entry.partition(":")[0]


def is_ours(entry: str) -> bool:
    return entry.startswith("zestmq")


def call(*command: str | Path, capture: bool = False, env: dict[str, str] | None = None) -> str:
    try:
        stdout = subprocess.PIPE if capture else None
        done = subprocess.run(command, check=True, text=True, stdout=stdout, env=env, cwd=ROOT)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failed(f"{' '.join(map(str, command))}: {error}") from error
    return (done.stdout or "").strip()


def install_packages() -> None:
    call(
        ROOT / "tests/need",
        "gcc=cc",
        "pkgconf=pkg-config",
        "libzmq3-dev=libzmq.pc",
        f"time={GNU_TIME}",
    )


def build(drivers: Iterable[Driver]) -> None:
    install_packages()
    WORK.mkdir(parents=True, exist_ok=True)
    for command in dict.fromkeys(command for driver in drivers for command in driver.builds):
        call(*command)


def check_engine(name: str, driver: Driver) -> None:
    """Makes sure that a drop-in took effect, and that a peer is the real thing.

    The loader falls back to the system's library, and Cargo only warns of an unused patch.
    """
    if not driver.program.is_file():
        raise Failed(f"{driver.program} is missing: build {name} first")
    engine = driver.program
    if driver.script:
        if (library := python_library(driver)[0]) != driver.label:
            raise Failed(f"{name} would run on {library}")
        return
    if engine.name == LIBZMQ_DRIVER.name:
        libraries = call("ldd", engine, capture=True, env=os.environ | driver.environment)
        if not (found := re.search(r"libzmq\.so\.5 => (/.*) \(0x", libraries)):
            raise Failed(f"{name} finds no libzmq.so.5")
        engine = Path(found[1])
    # The engine's log targets are in every build of it, stripped or not.
    is_zestmq = is_ours(name) or driver.label.startswith("zestmq")
    if (b"zestmq::" in engine.read_bytes()) != is_zestmq:
        raise Failed(f"{name} would run {engine}, which is {'not ' * is_zestmq}zestmq")


def python_library(driver: Driver) -> list[str]:
    """The name and the version of what the script runs on."""
    command = (driver.program, str(driver.script), "--version")
    return call(*command, capture=True, env=os.environ | driver.environment).split()


def version(name: str, driver: Driver) -> str | None:
    if driver.script:
        return python_library(driver)[1]
    if driver.crate:
        locks = (tomllib.loads((it / "Cargo.lock").read_text()) for it in (PEERS, RPC_PEERS))
        packages = (package for lock in locks for package in lock["package"])
        return next(str(p["version"]) for p in packages if p["name"] == driver.crate)
    if driver.is_perf or name == "libzmq":
        return call(driver.program, "--version", capture=True).split()[-1]
    return None
