"""Runs inside the scheduler. It tells the node's watchdog what the cluster is doing.

It reads the counts that the scheduler keeps anyway, so it adds nothing to the cost of a task.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

from tornado.ioloop import PeriodicCallback

WATCHDOG = Path("/run/daskops-watchdog/state.json")
REPORT = WATCHDOG.with_name("dask.json")  # in memory, so that a full disk does not hide the work


def report(scheduler: Any) -> None:
    states: Counter[str] = Counter()
    transitions = 0
    for name, prefix in scheduler.task_prefixes.items():
        if not name.startswith("daskops-health"):
            states.update(prefix.states)
            transitions += sum(prefix.state_counts.values())
    counts = {
        "at": time.time(),
        "transitions": transitions,
        "running": states["processing"],
        "waiting": states["waiting"] + states["queued"] + states["no-worker"],
        "results": states["memory"],
    }
    draft = REPORT.with_suffix(".new")
    with contextlib.suppress(OSError):  # there is no watchdog
        draft.write_text(json.dumps(counts))
        draft.replace(REPORT)


def command_at_work() -> bool:
    try:
        return bool(json.loads(WATCHDOG.read_bytes())["held"])
    except (OSError, ValueError):
        return False


def dask_setup(scheduler: Any) -> None:
    patience = getattr(scheduler, "no_workers_timeout", None)

    def tick() -> None:
        report(scheduler)
        # Tasks that have no worker are not given up on while daskops is launching some.
        scheduler.no_workers_timeout = None if command_at_work() else patience

    scheduler.periodic_callbacks["daskops"] = PeriodicCallback(tick, 1000)
