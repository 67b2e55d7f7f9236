"""daskops, killed at the first step at which it has not been killed yet. Usage: LOG ARGUMENT..."""

import os
import signal
import sys
from pathlib import Path

from botocore.client import BaseClient

from daskops.cli.main import main
from daskops.converge.runner import Run
from daskops.pipeline import services
from daskops.state.store import Store

LOG = Path(sys.argv.pop(1))


def step(name):
    if name not in LOG.read_text().splitlines():
        LOG.write_text(f"{LOG.read_text()}{name}\n")
        os.kill(os.getpid(), signal.SIGKILL)


def around(owner, method, name_of, sides=("before", "after")):
    original = getattr(owner, method)

    def watched(*arguments, **options):
        name = name_of(*arguments)
        if name and "before" in sides:
            step(f"before {name}")
        result = original(*arguments, **options)
        if name and "after" in sides:
            step(f"after {name}")
        return result

    setattr(owner, method, watched)


around(
    BaseClient,
    "_make_api_call",
    lambda _, call, *a: "Describe" not in call and call.endswith("Instances") and call,
)
around(
    Store,
    "write",
    lambda _, name, text: name in ("applied.json", "running.json") and name,
    ["after"],
)
around(services, "ask_agent", lambda _, name, request, *a: "nodes" in request and name, ["after"])
around(Run, "outcomes", lambda run: run.playbook == "workers.yml" and run.playbook, ["before"])
main()
