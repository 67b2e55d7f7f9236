"""Following the scheduler's wish for more or fewer workers."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from daskops.api.handle import Handle
from daskops.model.errors import DaskopsError
from daskops.pipeline import variables

MIN_PAUSE, MAX_PAUSE = 15, 600  # after a change that failed
REFRESH_SECONDS = 60


@dataclass(frozen=True)
class Demand:
    """A group's machines: as many as the scheduler wants, as there are, and as have workers."""

    wanted: int
    present: int
    working: int


@dataclass
class Policy:
    """A machine takes a minute to come, so one goes only when it has been spare for `patience`."""

    minimum: int
    maximum: int
    patience: float
    _targets: deque[tuple[float, int]] = field(default_factory=deque)

    def decide(self, demand: Demand, now: float) -> int | None:
        """The size to scale to, if the group should change."""
        targets = self._targets
        targets.append((now, min(max(demand.wanted, self.minimum), self.maximum)))
        while len(targets) > 2 and targets[1][0] <= now - self.patience:
            targets.popleft()
        # Asked for twice running, so that a handful of brief tasks launches nothing.
        steady = min(targets[-1][1], targets[-2][1]) if len(targets) > 1 else self.minimum
        recent = max(target for _, target in targets)
        if demand.present > self.maximum:
            size = self.maximum
        elif steady > demand.working:
            size = max(steady, demand.present)
        elif recent < demand.present and targets[0][0] <= now - self.patience:
            size = recent
        else:
            return None
        targets.clear()
        return size


class Adaptive:
    """Runs a policy in the background until `stop`. `log` has each change, with its time."""

    def __init__(
        self,
        policy: Policy,
        interval: float,
        measure: Callable[[], Demand],
        scale: Callable[[int], object],
        say: Callable[[str], None],
    ) -> None:
        self.minimum, self.maximum = policy.minimum, policy.maximum
        self.log: deque[tuple[float, int]] = deque(maxlen=1000)
        self._policy, self._interval = policy, interval
        self._measure, self._scale, self._say = measure, scale, say
        self.changing = False
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="daskops adapt", daemon=True).start()

    @property
    def periodic_callback(self) -> bool:
        """Dask's display reads this to tell whether the cluster adapts."""
        return not self._stopped.is_set()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        pause = 0.0
        while not self._stopped.wait(pause or self._interval):
            try:
                size = self._policy.decide(self._measure(), time.monotonic())
                if size is not None and not self._stopped.is_set():
                    self.log.append((time.time(), size))
                    self.changing = True
                    self._scale(size)
                pause = 0
            except Exception as error:  # the next try may work, and nothing else would make it
                pause = min(max(2 * pause, MIN_PAUSE), MAX_PAUSE)
                if not self._stopped.is_set():
                    cause = str(error) if isinstance(error, DaskopsError) else repr(error)
                    self._say(f"Could not adapt, and will try again in {pause:.0f} s. {cause}")
            self.changing = False


@dataclass
class Gauge:
    """Turns the scheduler's workers into a group's machines."""

    handle: Handle
    group: str
    _names: list[str] | None = None
    _refreshed: float = 0

    def read(self, target: int, names: list[str]) -> Demand:
        handle = self.handle
        if names != self._names or time.monotonic() - self._refreshed > REFRESH_SECONDS:
            handle.refresh()
            self._names, self._refreshed = names, time.monotonic()
        nodes = [node for node in handle.nodes if node.group == self.group]
        expected = [set(variables.worker_names(handle.spec, node)) for node in nodes]
        ours = [len(each.intersection(names)) for each in expected]
        each = len(expected[0]) if nodes else handle.spec.group(self.group).nprocs
        wanted = math.ceil((target - (len(names) - sum(ours))) / each)
        return Demand(max(wanted, 0), len(nodes), sum(map(bool, ours)))
