"""What has been made to go wrong in each account, and its effect on launches and listings."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.models.instances import Instance

from daskops.sandbox.machine import Fate, Machine


@dataclass
class Shortage:
    """The pools that match every field that is set have `left` instances between them."""

    left: int
    instance_type: str | None = None
    zone: str | None = None
    market: str | None = None

    def covers(self, instance_type: str, zone: str, market: str) -> bool:
        pairs = ((self.instance_type, instance_type), (self.zone, zone), (self.market, market))
        return all(ours in (None, theirs) for ours, theirs in pairs)


@dataclass
class Faults:
    shortages: list[Shortage] = field(default_factory=list)
    quotas: dict[str, int] = field(default_factory=dict)  # vCPUs, by market
    lag: float = 0
    # For each field of a machine's fate: its values for the next instances.
    fates: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    calls: Counter[str] = field(default_factory=Counter)  # how many more each fault strikes
    good_calls: int | None = None  # before the credentials expire
    listed_at: dict[str, float] = field(default_factory=dict)

    def grant(
        self,
        least: int,
        wanted: int,
        instance_type: str,
        zone: str,
        market: str,
        running: list[Instance],
    ) -> int:
        """How many of a launch there is room for. Below `least`, raise as EC2 does."""
        if (quota := self.quotas.get(market)) is not None:
            used = sum(vcpus(each.instance_type) for each in running if market_of(each) == market)
            if used + wanted * vcpus(instance_type) > quota:
                raise EC2ClientError(
                    "MaxSpotInstanceCountExceeded" if market == "spot" else "VcpuLimitExceeded",
                    f"The launch would exceed the limit of {quota} vCPUs.",
                )
        short = [each for each in self.shortages if each.covers(instance_type, zone, market)]
        granted = min([wanted, *(each.left for each in short)])
        if granted < least:
            message = f"There is no {market} capacity for {instance_type} in {zone}."
            raise EC2ClientError("InsufficientInstanceCapacity", message)
        for each in short:
            each.left -= granted
        return granted

    def befall(self, machine: Machine) -> None:
        self.listed_at[machine.instance.id] = time.monotonic() + self.lag
        machine.fate = Fate(**{name: left.pop(0) for name, left in self.fates.items() if left})

    def spend(self, fault: str) -> bool:
        """Whether it strikes this call."""
        strikes = self.calls[fault] > 0
        self.calls[fault] -= strikes
        return strikes

    def has_expired(self) -> bool:
        if self.good_calls is None:
            return False
        self.good_calls -= 1
        return self.good_calls < 0

    def hides(self, instance_id: str) -> bool:
        return time.monotonic() < self.listed_at.get(instance_id, 0)


def vcpus(instance_type: str) -> int:
    return int(INSTANCE_TYPES.get(instance_type, {}).get("VCpuInfo", {}).get("DefaultVCpus", 1))


def market_of(instance: Instance) -> str:
    return instance.lifecycle or "on-demand"


by_account: dict[str, Faults] = defaultdict(Faults)
