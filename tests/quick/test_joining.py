"""Workers that are slow to join, and a scheduler that is slow to start."""

import asyncio
import itertools
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from daskops.agent import health
from daskops.converge.content import ansible_root


def test_a_worker_never_pauses_long_between_tries_of_its_scheduler():
    Path("dask.yaml").write_text("logging: {distributed.comm.core: debug}")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        argv = [sys.executable, ansible_root() / "roles/cluster/files/dask_main.py", "worker"]
        argv += [f"127.0.0.1:{refusing.getsockname()[1]}", "--host=127.0.0.1", "--death-timeout=60"]
        variables = os.environ | {"DASK_CONFIG": "dask.yaml"}
        with subprocess.Popen(argv, env=variables, stderr=subprocess.PIPE, text=True) as worker:
            found = (re.search(r"waiting for (\S+) before", line) for line in worker.stderr)
            pauses = [float(each[1]) for each in itertools.islice(filter(None, found), 13)]
            worker.kill()
    assert len(pauses) == 13  # by when Dask's own may last 40 seconds
    assert max(pauses) <= 1


@pytest.mark.parametrize(
    ("arrivals", "ends", "missing"),
    [
        ([1, 2], 2, 0),
        ([1, 999], 10, 1),
        ([9, 11, 13, 15], 15, 0),
        ([9, 11, 999], 14, 1),
        (range(1, 41), 30, 10),
    ],
)
def test_the_check_waits_past_its_deadline_only_while_workers_arrive(
    monkeypatch, arrivals, ends, missing
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    async def sleep(seconds):
        clock.now += 1

    class Check(health.Check):
        async def missing(self):
            return [each for each in arrivals if each > clock.now]

    monkeypatch.setattr(health, "time", clock)
    monkeypatch.setattr(health, "asyncio", SimpleNamespace(sleep=sleep))
    left = asyncio.run(Check(None, {"wait": 10, "longest_wait": 30}).wait(0))
    assert (clock.now, len(left)) == (ends, missing)
