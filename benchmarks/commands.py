"""Times each command, and EC2Cluster beside them, on a running sandbox.

Usage: python benchmarks/commands.py NODES...
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from clock import Time, settle, timed
from support.cli import Cli
from support.cloud import Cloud

import daskops

SPEC = "name: timed\nenvironment: requirements.txt\nhead: {jupyter: false}\n"
ROUNDS = 3
DAILY = (
    "status",
    "run -- true",
    "put megabyte",
    "get megabyte back",
    "submit job.py",
    "jobs 1",
    "logs",
    "inventory",
    "playbook ping.yml",
    "list",
    "list --all-regions",
    "doctor",
    "up --dry-run",
    "repair",
    "provision --force",
)


def resizing(label: str, grow: Callable[[], object], shrink: Callable[[], object]) -> None:
    times: dict[str, list[Time]] = {"one more": [], "one fewer": []}
    for _ in range(ROUNDS):
        for name, step in zip(times, (grow, shrink), strict=True):
            with timed(None) as taken:
                step()
            times[name].append(taken)
    for name, each in times.items():
        middle = Time(median(t.wall for t in each), median(t.cpu for t in each))
        middle.show(f"{label}, {name} (median of {ROUNDS})")


def command_line(cli: Cli, workers: int) -> None:
    with timed("up"):
        cli("up", "--ami", "timed", "--workers", str(workers))
    more = str(workers + 1)
    resizing("scale and remove", lambda: cli("scale", more), lambda: cli("remove", more, "-y"))
    for command in (*DAILY, "stop", "start", "destroy -y"):
        with timed(command):
            cli(*command.split())


def python(cli: Cli, workers: int) -> None:
    environment = cli.folder / "requirements.txt"
    with timed("EC2Cluster()"):
        cluster = daskops.EC2Cluster(
            n_workers=workers, ami="timed", environment=environment, quiet=True
        )
    resizing("scale()", lambda: cluster.scale(workers + 1), lambda: cluster.scale(workers))
    with timed("close()"):
        cluster.close()


def main(*sizes: str) -> None:
    warnings.simplefilter("ignore")  # this Python has packages that the cluster lacks
    with tempfile.TemporaryDirectory() as folder:
        cli = Cli(Path(folder), Cloud().variables)
        os.environ.update(cli.variables)
        cli.write("cluster.yaml", SPEC)
        cli.write("requirements.txt", "dask")
        cli.write("megabyte", "x" * 1_000_000)
        cli.write("job.py", "print(1)")
        cli.write("ping.yml", "- {hosts: all, gather_facts: false, tasks: [ping: {}]}")
        with timed("bake"):
            cli("bake", "timed", "-y")
        for nodes in map(int, sizes):
            print(f"{nodes} nodes")
            for through in (command_line, python):
                settle()
                through(cli, nodes - 1)
        cli("images", "delete", "timed", "-y")


if __name__ == "__main__":
    main(*sys.argv[1:])
