import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest
import zmq
import zmq.asyncio

BACKEND = os.environ.get("PYZMQ_BACKEND")


def pytest_runtest_setup(item):
    if item.get_closest_marker("unix") and os.name != "posix":
        pytest.skip("needs Unix")
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")
    if item.get_closest_marker("gil") and sysconfig.get_config_var("Py_GIL_DISABLED"):
        pytest.skip("needs the GIL")


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def async_context():
    context = zmq.asyncio.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def link():
    """Makes two sockets, the first bound and the second connected to it."""

    def link(context, bound=zmq.PULL, dialling=zmq.PUSH, endpoint="tcp://127.0.0.1:*", **options):
        ends = context.socket(bound), context.socket(dialling)
        for end in ends:
            for name, value in options.items():
                setattr(end, name, value)
        ends[0].bind(endpoint)
        ends[1].connect(ends[0].last_endpoint.decode())
        return ends

    return link


class Programs:
    """Starts Python programs in a folder of their own. A backend of None leaves the variable out."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def write(self, source, name="program.py"):
        (self.folder / name).write_text(textwrap.dedent(source))
        return name

    def python(self, *words, backend=BACKEND):
        environment = {name: it for name, it in os.environ.items() if name != "PYZMQ_BACKEND"}
        environment |= {} if backend is None else {"PYZMQ_BACKEND": backend}
        # pyzmq warns of the default event loop of Windows, and Python 3.12 of a fork with threads.
        environment["PYTHONWARNINGS"] = "ignore:Proactor,ignore:This process"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = (sys.executable, "-u", *words)
        process = subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **pipes)
        self.started.append(process)
        return process

    def start(self, source, *arguments, **options):
        return self.python(self.write(source), *arguments, **options)

    def finish(self, process):
        """What it printed, if it ended well and quietly."""
        output, errors = process.communicate(timeout=30)
        assert (process.returncode, errors) == (0, "")
        return output.strip()

    def run(self, source, *arguments, **options):
        return self.finish(self.start(source, *arguments, **options))


@pytest.fixture
def programs(tmp_path):
    programs = Programs(tmp_path)
    yield programs
    for process in programs.started:
        process.kill()
        process.communicate()
