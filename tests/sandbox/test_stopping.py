"""`sandbox stop`. It waits until no other test uses the sandbox."""

import fcntl
import os
import subprocess
import time

import psutil
import pytest
from support.cli import Cli, eventually, interrupted
from support.cloud import IN_USE, Cloud

from daskops.sandbox import network

LISTS = "ip route; ip -br link; ip netns; nft list ruleset; podman ps -aq; losetup --list"


def snapshot():
    script = f"{LISTS}; cat {network.FORWARDING}; grep cgroup /proc/mounts"
    return subprocess.run(script, shell=True, capture_output=True, text=True).stdout


@pytest.mark.timeout(3600)
def test_stop_leaves_the_host_as_it_was(tmp_path):
    if not os.environ["TESTS_OWN_SANDBOX"] and not os.environ.get("CI"):
        pytest.skip("this would stop a sandbox that someone is using")
    cli = Cli(tmp_path)
    with IN_USE.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cli("sandbox", "stop")
        before = snapshot()
        assert "198.18" not in before
        assert cli("sandbox", "env", code=1).out == "false\n"
        cli("sandbox", "start")
        Cloud().machines(1, tmp_path / "key", InstanceType="m6id.large")
        assert snapshot() != before
        with cli.start("sandbox", "stop") as command:
            while not psutil.Process(command.pid).children():
                time.sleep(0.01)
            assert "`daskops sandbox stop` removes it" in interrupted(command)
        cli("sandbox", "stop")
        eventually(lambda: snapshot() == before, 10)
