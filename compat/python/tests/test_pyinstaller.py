"""A program that PyInstaller has bundled."""

import os
import subprocess

import pytest

PROGRAM = """
    import zestmq
    zestmq.install()
    import asyncio, zmq, zmq.asyncio

    async def main():
        with zmq.asyncio.Context() as context:
            with context.socket(zmq.PULL) as pull, context.socket(zmq.PUSH) as push:
                pull.bind("inproc://a"), push.connect("inproc://a")
                await push.send(bytes(100_000), copy=False, track=True)
                print(zmq.has("zestmq"), len(await pull.recv()))

    asyncio.run(main())
"""


@pytest.mark.ours
@pytest.mark.timeout(600)
def test_it_starts_with_no_extra_flag(programs):
    bundler = programs.python("-m", "PyInstaller", programs.write(PROGRAM), backend=None)
    _, log = bundler.communicate()
    assert bundler.returncode == 0, log
    environment = {name: it for name, it in os.environ.items() if name != "PYZMQ_BACKEND"}
    output = subprocess.check_output([programs.folder / "dist/program/program"], env=environment)
    assert output.split() == [b"True", b"100000"]
