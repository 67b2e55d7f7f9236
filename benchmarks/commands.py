"""Times each command, and EC2Cluster beside them, on a running sandbox.

Usage: python benchmarks/commands.py NODES... [--python]
"""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from clock import Time, settle, timed
from support.cli import Cli
from support.cloud import Cloud

import daskops
from daskops.sandbox import control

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


def command_line(cli: Cli, workers: int) -> None:
    with timed("up"):
        cli("up", "--ami", "timed", "--workers", str(workers))
    for command in (*DAILY, "stop", "start", "destroy -y"):
        with timed(command):
            cli(*command.split())


def python(cli: Cli, workers: int) -> None:
    environment = cli.folder / "requirements.txt"
    with timed("EC2Cluster()"):
        cluster = daskops.EC2Cluster(
            n_workers=workers, ami="timed", environment=environment, quiet=True
        )
    resizing(
        Cli(cli.folder / "elsewhere", cli.env | {"DASKOPS_HOME": str(cli.home)}), cluster, workers
    )
    with timed("close()"):
        cluster.close()


def resizing(cli: Cli, cluster: daskops.EC2Cluster, workers: int) -> None:
    """The command line and the class take turns on one cluster."""
    cli.folder.mkdir(exist_ok=True)
    scale = partial(cli, "scale", "--name", cluster.name, "--yes")
    steps: dict[str, Callable[[], object]] = {
        "scale, one more": partial(scale, str(workers + 1)),
        "scale, one fewer": partial(scale, str(workers)),
        "cluster.scale(), one more": partial(cluster.scale, workers + 1),
        "cluster.scale(), one fewer": partial(cluster.scale, workers),
    }
    api = psutil.Process(json.loads(control.RECORD.read_text())["pid"])
    times: dict[str, list[tuple[float, ...]]] = {name: [] for name in steps}
    for name, step in [*steps.items()] * ROUNDS:
        settle()
        before = sum(api.cpu_times()[:2])
        with timed(None) as taken:
            step()
        times[name].append((taken.wall, taken.cpu, sum(api.cpu_times()[:2]) - before))
    for name, each in times.items():
        wall, cpu, served = map(median, zip(*each, strict=True))
        Time(wall, cpu).show(
            f"{name} (median of {ROUNDS}; {served:.2f} CPU-s in the sandbox's API)"
        )
    settle()
    print(f"{psutil.cpu_percent(3):7.0f} % of the cores are taken by the idle cluster")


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
        for nodes in map(int, filter(str.isdecimal, sizes)):
            print(f"{nodes} nodes")
            for through in [python] if "--python" in sizes else [command_line, python]:
                settle()
                through(cli, nodes - 1)
        cli("images", "delete", "timed", "-y")


if __name__ == "__main__":
    main(*sys.argv[1:])
