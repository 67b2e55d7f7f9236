"""The peer: a parallel SSH script in which every node runs micromamba."""

from __future__ import annotations

import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

INSTALL = """\
set -e
python3 -c 'import sys, tarfile, urllib.request
tar = tarfile.open(fileobj=urllib.request.urlopen(sys.argv[1]), mode="r|bz2")
tar.extract(next(m for m in tar if m.name == "bin/micromamba"), filter="data")' {micromamba}
echo {environment} > environment.yml
bin/micromamba create --quiet --yes --prefix ~/env --file environment.yml
nohup env/bin/dask {service} </dev/null >dask.log 2>&1 &
"""
COMPUTE = """\
env/bin/python -c 'from distributed import Client
client = Client("{head}:8786")
client.wait_for_workers({workers}, 600)
client.gather([client.submit(abs, 1, workers=[w], pure=False) for w in client.nthreads()])'
"""


def up(machines: list[Any], key: Path, environment: str, micromamba: str) -> None:
    """From booted hosts until a task has run on every worker. No TLS, supervisor or Jupyter."""
    head = machines[0]["PrivateIpAddress"]

    def ssh(machine: Any, script: str) -> None:
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", f"-i{key}"]
        argv = ["ssh", *options, f"admin@{machine['PublicIpAddress']}", "sh"]
        subprocess.run(argv, input=script, text=True, check=True, capture_output=True)

    def install(machine: Any) -> None:
        service = "scheduler" if machine is machines[0] else f"worker {head}:8786"
        quoted = shlex.quote(environment)
        ssh(machine, INSTALL.format(micromamba=micromamba, environment=quoted, service=service))

    with ThreadPoolExecutor(len(machines)) as pool:
        list(pool.map(install, machines))
    ssh(machines[0], COMPUTE.format(head=head, workers=len(machines) - 1))
