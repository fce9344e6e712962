"""A Salt master and a minion, driven through Salt's commands. The tests share them, in this order."""

import json
import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import salt.client
import salt.config
import salt.utils.event

MINION = "minion"
LARGE = 4 << 20


class Salt:
    def __init__(self, root):
        self.root = root
        self.daemons = {}
        self.configure(
            "master",
            interface="127.0.0.1",
            auto_accept=True,
            worker_threads=3,
            timeout=60,
            file_roots={"base": [str(root / "files")]},
            pillar_roots={"base": [str(root / "pillar")]},
        )
        self.configure("minion", id=MINION, master="127.0.0.1", acceptance_wait_time=1)
        self.write("pillar/top.sls", {"base": {"*": ["site"]}})
        self.write("pillar/site.sls", {"colour": "green"})
        self.master_options = salt.config.master_config(str(root / "master"))

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))

    def configure(self, role, **options):
        # These grains would ask DNS and a cloud's metadata service.
        offline = {"enable_fqdns_grains": False, "metadata_server_grains": False}
        self.write(role, {"root_dir": str(self.root / f"{role}.root"), **offline, **options})

    def start(self, role):
        self.daemons[role] = psutil.Popen([f"salt-{role}", "--config-dir", self.root])

    def processes(self, role):
        return [self.daemons[role], *self.daemons[role].children(recursive=True)]

    def stop(self, role):
        processes = self.processes(role)
        self.daemons.pop(role).terminate()
        assert not psutil.wait_procs(processes, timeout=60)[1]

    def kill(self, role):
        processes = self.processes(role)
        for process in processes:
            process.kill()
        psutil.wait_procs(processes)

    def run(self, command, *words):
        options = ["--config-dir", self.root, "--out", "json"]
        return json.loads(subprocess.check_output([command, *options, *words]))

    def call(self, *words):
        return self.run("salt", MINION, *words)[MINION]

    def wait_for_minion(self):
        """A job that is published before the minion subscribes is lost, so this asks again."""
        ping = ["salt", "--config-dir", self.root, "--timeout", "3", MINION, "test.ping"]
        while b"True" not in subprocess.run(ping, stdout=subprocess.PIPE, check=False).stdout:
            assert all(daemon.poll() is None for daemon in self.daemons.values())
            time.sleep(0.5)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Salt(tmp_path_factory.mktemp("salt"))
    site.start("master")
    site.start("minion")
    site.wait_for_minion()
    return site


def test_every_process_has_the_chosen_library(site):
    wanted = "zestmq/_native" if os.environ.get("PYZMQ_BACKEND") else "pyzmq.libs/libzmq"
    for role in ("master", "minion"):
        maps = "".join(Path(f"/proc/{it.pid}/maps").read_text() for it in site.processes(role))
        assert [it for it in ("zestmq/_native", "pyzmq.libs/libzmq") if it in maps] == [wanted]


def test_a_large_result_arrives_whole(site):
    # Salt trims an event of over 1 MiB.
    text = os.urandom(256 << 10).hex()
    (site.root / "large").write_text(text)
    assert site.call("file.read", site.root / "large") == text


def test_the_minion_gets_its_pillar(site):
    assert site.call("match.pillar", "colour:green") is True


def test_a_state_fetches_a_large_file(site):
    target = site.root / "fetched"
    site.write("files/copy.sls", {str(target): {"file.managed": [{"source": "salt://data"}]}})
    content = os.urandom(LARGE)
    (site.root / "files/data").write_bytes(content)
    site.call("state.apply", "copy")
    assert target.read_bytes() == content


def test_jobs_that_overlap_all_return(site):
    with salt.utils.event.get_master_event(
        site.master_options, site.master_options["sock_dir"]
    ) as events:
        client = salt.client.LocalClient(mopts=site.master_options)
        jobs = {client.cmd_async(MINION, "test.echo", [f"job {n}"]): f"job {n}" for n in range(20)}
        while jobs:
            event = events.get_event(tag="salt/job/", wait=60)
            if "return" in event and event["jid"] in jobs:
                assert event["return"] == jobs.pop(event["jid"])


def test_the_minion_calls_the_master(site):
    site.write("files/answer", 42)
    assert site.run("salt-call", "cp.get_file_str", "salt://answer") == {"local": "42"}


@pytest.mark.parametrize("end", [Salt.stop, Salt.kill])
@pytest.mark.parametrize("role", ["minion", "master"])
def test_work_goes_on_after_a_restart(site, role, end):
    end(site, role)
    site.start(role)
    site.wait_for_minion()
    assert site.call("test.echo", "again") == "again"


def test_both_stop_when_asked(site):
    site.stop("minion")
    site.stop("master")
