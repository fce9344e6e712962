"""Runs a Python program with zestmq as pyzmq's backend."""

import argparse
import builtins
import contextlib
import importlib.machinery
import multiprocessing.spawn
import os
import pkgutil
import runpy
import sys
import types
from collections.abc import Callable
from typing import Any

from . import install

# Whether Python left the program's folder off the path. Before 3.11, only -I does that.
SAFE_PATH = bool(getattr(sys.flags, "safe_path", sys.flags.isolated))


def install_in_child() -> None:
    # The program may have told its fork server to import zmq.
    with contextlib.suppress(RuntimeError):
        install()
    extend_to_children()


class InstallOnUnpickling:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install_in_child, ()


def extend_to_children() -> None:
    """multiprocessing's fresh interpreters unpickle these data before they import the program."""
    describe = multiprocessing.spawn.get_preparation_data

    def describe_with_zestmq(name: str) -> dict[str, Any]:
        return {**describe(name), "zestmq": InstallOnUnpickling()}

    multiprocessing.spawn.get_preparation_data = describe_with_zestmq
    # A fork server gets no such data, and newer Pythons have it import the program.
    multiprocessing.set_forkserver_preload([])


def run_script(path: str, module: types.ModuleType) -> None:
    module.__file__ = os.path.abspath(path)
    module.__loader__ = loader = importlib.machinery.SourceFileLoader("__main__", module.__file__)
    if not SAFE_PATH:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"python -m zestmq: cannot read {path}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    exec(loader.source_to_code(source, module.__file__), vars(module))  # noqa: S102


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m zestmq",
        usage="%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="what to run, and its arguments")
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("name a script, or -m and a module")
    try:
        install()
    except RuntimeError as error:
        parser.error(str(error))
    extend_to_children()
    sys.argv = arguments.program
    # runpy's public functions put the old __main__ back when the program's last line has run,
    # after which its threads and exit handlers could no longer pickle its classes.
    sys.modules["__main__"] = module = types.ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if arguments.m:
        run_module(sys.argv[0])
    elif pkgutil.get_importer(sys.argv[0]):
        # A folder or a zip file.
        sys.path[: not SAFE_PATH] = [os.path.abspath(sys.argv[0])]
        run_module("__main__", alter_argv=False)
    else:
        run_script(sys.argv[0], module)
