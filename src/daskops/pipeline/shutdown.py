"""Telling the user when a cluster will stop by itself. The watchdog role does the stopping."""

from datetime import UTC, datetime, timedelta
from typing import Any

from daskops.model.report import Report
from daskops.pipeline.cluster import Cluster
from daskops.spec.durations import spoken


def announce(cluster: Cluster, report: Report) -> None:
    """Add the two limits to a report."""
    if cluster.fleet is None:
        return
    idle, lifetime = cluster.spec.idle_timeout, cluster.spec.max_lifetime
    report.shutdown = {"idle_timeout": idle, "max_lifetime": lifetime}
    when_idle = f"it stops after {spoken(idle)} without use" if idle else "off"
    at_most = f"it stops {spoken(lifetime)} after each start, busy or not" if lifetime else "off"
    report.notes.append(f"Idle shutdown (idle_timeout): {when_idle}.\nmax_lifetime: {at_most}.")


def explain(cluster: Cluster, report: Report, watchdog: dict[str, Any]) -> None:
    """Add what the head's watchdog last saw."""
    spec = cluster.spec
    if cluster.fleet is None:
        return
    if "idle_left" not in watchdog:
        if spec.idle_timeout or spec.max_lifetime:
            report.notes.append("Idle shutdown is NOT running. `daskops provision` starts it.")
        return
    busy, holding = watchdog["busy"], watchdog["holding"]
    idle, life = watchdog["idle_left"], watchdog["life_left"]
    if idle is None:
        lines = ["Idle shutdown is off."]
    elif busy:
        lines = [f"Busy: {'; '.join(busy)}."]
    elif holding:
        lines = [f"Idle, and kept running for {', '.join(holding)}: it stops {_when(idle)}."]
    else:
        lines = [f"Idle: it stops {_when(idle)}."]
    lines += [] if life is None else [f"max_lifetime stops it {_when(life)}, busy or not."]
    left = [each for each in (None if busy else idle, life) if each is not None]
    report.notes.append("\n".join(lines))
    report.shutdown = {
        "idle_timeout": spec.idle_timeout,
        "max_lifetime": spec.max_lifetime,
        "busy": busy,
        "holding": holding,
        "stops_at": _moment(min(left)).isoformat(timespec="seconds") if left else None,
    }


def _moment(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)


def _when(seconds: float) -> str:
    return f"in {spoken(seconds)}, at {_moment(seconds).astimezone():%a %H:%M}"
