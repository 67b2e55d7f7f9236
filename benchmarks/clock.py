"""Wall time, and the CPU time of what this process has started."""

import contextlib
import ctypes
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

SET_CHILD_SUBREAPER = 36
# Processes that outlive their parents, as Ansible's do, then stay among this one's descendants.
ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)


@dataclass
class Time:
    wall: float = 0
    cpu: float = 0

    def show(self, label: str) -> None:
        print(f"{self.wall:7.2f} s {self.cpu:7.2f} CPU-s here  {label}", flush=True)


def _cpu() -> float:
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


@contextlib.contextmanager
def timed(label: str | None) -> Iterator[Time]:
    taken, cpu, started = Time(), _cpu(), time.monotonic()
    yield taken
    taken.wall, taken.cpu = time.monotonic() - started, _cpu() - cpu
    if label:
        taken.show(label)


def settle() -> None:
    """The sandbox deletes an instance's disk after it has reported it terminated."""
    deadline = time.monotonic() + 30
    while psutil.cpu_percent(1) > 40 and time.monotonic() < deadline:
        pass
