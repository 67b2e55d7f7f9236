"""Signs that someone is using this machine, read from /proc and /dev."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

TICKS = os.sysconf("SC_CLK_TCK")
BUSY_SHARE = 0.05  # of one core. An idle kernel or a `top` stays below it.
HOLD, LOOK, JOB = "daskops-hold", "daskops-look", "daskops-job"
MAX_HOLD_SECONDS = 3600  # a question that nobody answers must not keep a cluster running
# The services in which users' own processes run. Every other one is the system's.
SYSTEM_SERVICE = re.compile(
    r"/system\.slice/(?!(sshd?|crond?|atd|daskops)[.@]|run-|system-sshd).*\.service$", re.M
)


class Process(NamedTuple):
    name: str
    parent: int
    started: float  # seconds after the kernel's boot
    cpu: float  # seconds, with those of the children that it has waited for
    arguments: str
    system: bool


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def process(pid: int) -> Process:
    folder = Path("/proc", str(pid))
    head, _, tail = (folder / "stat").read_text(errors="replace").rpartition(") ")
    fields = tail.split()
    return Process(
        name=head.partition("(")[2],
        parent=int(fields[1]),
        started=int(fields[19]) / TICKS,
        cpu=sum(map(int, fields[11:15])) / TICKS,
        arguments=(folder / "cmdline").read_text(errors="replace"),
        system=bool(SYSTEM_SERVICE.search((folder / "cgroup").read_text(errors="replace"))),
    )


def processes() -> dict[int, Process]:
    found = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208 (names are enough)
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            found[int(name)] = process(int(name))
    return found


def users_own(every: dict[int, Process], node_dir: str) -> dict[int, Process]:
    """Not the system, SSH, daskops's checks, or its services. Kernels do count."""
    supervisors = {pid for pid, p in every.items() if f"{node_dir}/etc/supervisord" in p.arguments}
    services = {pid for pid, each in every.items() if each.parent in supervisors}
    dask = {pid for pid in services if "jupyter" not in every[pid].arguments}

    def ours(pid: int) -> bool:
        while pid in every:
            if pid in dask or any(word in every[pid].arguments for word in (HOLD, LOOK)):
                return True
            pid = every[pid].parent
        return False

    return {
        pid: each
        for pid, each in every.items()
        if pid != 1
        and each.arguments  # kernel threads have none
        and not (each.system or each.name.startswith("sshd") or ours(pid))
        and pid not in supervisors | services
    }


class Usage:
    """CPU is judged over `window` seconds, so that a brief flicker is not taken for a job."""

    def __init__(self, node_dir: str, window: float) -> None:
        self._node_dir, self._window = node_dir, window
        self._samples: deque[tuple[float, dict[tuple[int, float], float]]] = deque()
        self._typed = last_input()
        self.held = False  # whether a daskops command is at work on this node

    def reasons(self) -> list[str]:
        every, now = processes(), uptime()
        holds = (each for each in every.values() if HOLD in each.arguments.split("\0"))
        was_held = self.held
        self.held = any(now - each.started < MAX_HOLD_SECONDS for each in holds)
        before, self._typed = self._typed, last_input()
        typed = self._typed > before and not (
            self.held or was_held
        )  # Ansible's sudo has a terminal
        job = any(JOB in each.arguments.split("\0") for each in every.values())
        return [
            *(["a submitted job is running"] if job else []),
            *(["input in a terminal"] if typed else []),
            *(f"{name} is using CPU" for name in self._working(every, now)[:3]),
        ]

    def _working(self, every: dict[int, Process], now: float) -> list[str]:
        own = users_own(every, self._node_dir)
        self._samples.append((now, {(pid, p.started): p.cpu for pid, p in own.items()}))
        while len(self._samples) > 1 and self._samples[1][0] <= now - self._window:
            self._samples.popleft()
        since, before = self._samples[0]
        enough = BUSY_SHARE * max(now - since, self._window)
        used = {pid: p.cpu - before.get((pid, p.started), 0) for pid, p in own.items()}
        return sorted({own[pid].name for pid in own if used[pid] > enough})


def last_input() -> float:
    """A terminal's access time moves when what was typed is read, and not on output."""
    latest = 0.0
    for terminal in Path("/dev/pts").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            latest = max(latest, terminal.stat().st_atime)
    return latest
