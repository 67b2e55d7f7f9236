"""How long Ctrl-C takes, and how long a frozen node holds up the result.

Usage: python benchmarks/delays.py
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from clock import settle, timed
from support.cli import Cli, read_until
from support.cloud import Cloud
from support.processes import command_lines
from support.scenarios import ids, small_cluster

MOMENTS = (0.2, 0.5, 0.9, 1.5, 2.5, 4, 7)
COMMANDS = (
    "up --name other",
    "destroy --name other -y",
    "bake never -y",
    "provision --force",
    "repair -y",
    "scale 3",
    "status",
    "run -- sleep 60",
    "put large",
    "submit job.py",
    "logs -f",
    "playbook sleep.yml",
    "doctor",
    "list --all-regions",
    "stop",
    "start",
)
DEADLINE = 30


def frozen_node(cli: Cli, cloud: Cloud) -> None:
    node = ids(cli("status", "--json"))["node-1"]
    provision = ("provision", "--force", "--timeout", str(DEADLINE))
    settle()
    with timed("provision --force"):
        cli(*provision)
    with timed(f"with a node that freezes, and --timeout {DEADLINE}"), cli.start(*provision) as run:
        read_until(run, "node-1: role system")
        cloud.fault("freeze", node)
        run.communicate()
    cloud.fault("clear")
    cli("repair", "-y")


def ctrl_c(cli: Cli, command: str) -> None:
    """At ever later moments, until the command ends by itself."""
    times, left = [], []
    for moment in MOMENTS:
        with cli.start(*command.split()) as process:
            try:
                process.communicate(timeout=moment)
                break
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
                began = time.monotonic()
                process.communicate()
                times.append(time.monotonic() - began)
        time.sleep(0.2)
        left += filter(None, command_lines().values())  # orphans too: see clock.py
    print(f"{max(times):7.2f} s at most in {len(times)} tries: {command}", *left, flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud()
        cli = Cli(Path(folder), cloud.variables)
        cli.write("job.py", "import time; time.sleep(60)")
        cli.write("sleep.yml", "- {hosts: all, gather_facts: false, tasks: [raw: sleep 60]}")
        cli.run(["truncate", "--size=300M", "large"])
        try:
            small_cluster(cli, "delays", "workers: 2")
            frozen_node(cli, cloud)
            for command in COMMANDS:
                ctrl_c(cli, command)
        finally:
            for name in cloud.clusters_with_groups():
                if name in ("delays", "other") or name.startswith("bake-never-"):
                    cli("destroy", "--name", name, "-y")


if __name__ == "__main__":
    main()
