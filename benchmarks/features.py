"""Times each feature through the CLI on a running sandbox, beside a parallel SSH script.

Usage: python benchmarks/features.py ENVIRONMENT.yml NODES [--up-only]
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import peer
from support.cli import Cli
from support.cloud import Cloud

CONNECT = "import daskops; daskops.connect().close()"


@contextmanager
def timed(label: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    print(f"{time.monotonic() - started:7.1f} s  {label}", flush=True)


def against_the_peer(cli: Cli, cloud: Cloud, environment: str, nodes: int) -> None:
    """Both start from booted hosts."""
    key = cli.folder / "key"
    machines = cloud.machines(nodes, key)
    hosts = [{"ip": m["PublicIpAddress"], "username": "admin", "keypair": "key"} for m in machines]
    cli.write("hosts.yaml", json.dumps({"environment": "environment.yml", "instances": hosts}))
    with timed("bare hosts to ready: daskops"):
        cli("up", "--file", "hosts.yaml")
    cloud.terminate([each["InstanceId"] for each in machines])
    (stored,) = cli.home.glob("clusters/*/locks.json")
    (lock,) = json.loads(stored.read_text())["platforms"].values()
    print(f"{len(lock['packages']):7}    packages on every node")

    machines = cloud.machines(nodes, key)
    with timed("bare hosts to ready: SSH script"):
        peer.up(machines, key, environment, lock["tools"]["micromamba"]["url"])
    cloud.terminate([each["InstanceId"] for each in machines])


def every_feature(cli: Cli, environment: str, nodes: int) -> None:
    cli.write("cluster.yaml", f"name: timed\nworkers: {nodes - 1}\nenvironment: environment.yml")
    for command in ("up --dry-run", "up", "provision", "provision --check", "status", "list"):
        with timed(command):
            cli(*command.split())
    with timed("ssh -- true"):
        cli("ssh", "--", "true")
    with timed("connect()"):
        cli.python(CONNECT)
    with timed("up, one more worker"):
        cli("up", "--workers", str(nodes))
    cli.write("environment.yml", f"{environment}  - humanize\n")
    with timed("provision, one more package"):
        cli("provision")
    for command in ("destroy -y", "bake timed", "up --ami timed"):
        with timed(command):
            cli(*command.split())
    cli("destroy", "-y")
    cli("images", "delete", "timed", "-y")


def main(file: str, nodes: str, *flags: str) -> None:
    cloud, environment = Cloud(), Path(file).read_text()
    with tempfile.TemporaryDirectory() as folder:
        cli = Cli(Path(folder), cloud.variables)
        cli.write("environment.yml", environment)
        against_the_peer(cli, cloud, environment, int(nodes))
        if "--up-only" not in flags:
            every_feature(cli, environment, int(nodes))


if __name__ == "__main__":
    main(*sys.argv[1:])
