"""Checks a fresh installation below the working folder, under `python -m zestmq`."""

import importlib.resources
import os
import sys
import sysconfig

import zestmq
import zmq

assert zmq.has("zestmq") and zestmq.__file__.startswith(os.getcwd())
assert importlib.resources.files(zestmq).joinpath("py.typed").is_file()
assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled())
with zmq.Context() as context, context.socket(zmq.PULL) as pull, context.socket(zmq.PUSH) as push:
    push.connect(pull.bind("tcp://127.0.0.1:*").addr)
    push.send_json({"lemons": 3})
    assert pull.recv_json() == {"lemons": 3}
    assert zestmq.stats(pull)["received"]["messages"] == 1
