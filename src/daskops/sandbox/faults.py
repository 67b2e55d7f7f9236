"""What has been made to go wrong in each account, and its effect on launches and listings."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.models.instances import Instance

from daskops.sandbox.machine import Machine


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
    # For each of the next launches' instances: how long its sshd stays out of reach.
    silences: list[float] = field(default_factory=list)
    listed_at: dict[str, float] = field(default_factory=dict)

    def grant(
        self, wanted: int, instance_type: str, zone: str, market: str, running: list[Instance]
    ) -> int:
        """How many of a launch there is room for. With room for none, raise as EC2 does."""
        if (quota := self.quotas.get(market)) is not None:
            used = sum(vcpus(each.instance_type) for each in running if market_of(each) == market)
            if used + wanted * vcpus(instance_type) > quota:
                raise EC2ClientError(
                    "MaxSpotInstanceCountExceeded" if market == "spot" else "VcpuLimitExceeded",
                    f"The launch would exceed the limit of {quota} vCPUs.",
                )
        short = [each for each in self.shortages if each.covers(instance_type, zone, market)]
        granted = min([wanted, *(each.left for each in short)])
        if not granted:
            message = f"There is no {market} capacity for {instance_type} in {zone}."
            raise EC2ClientError("InsufficientInstanceCapacity", message)
        for each in short:
            each.left -= granted
        return granted

    def befall(self, machine: Machine) -> None:
        self.listed_at[machine.instance.id] = time.monotonic() + self.lag
        if self.silences:
            machine.silence = self.silences.pop(0)

    def hides(self, instance_id: str) -> bool:
        return time.monotonic() < self.listed_at.get(instance_id, 0)


def vcpus(instance_type: str) -> int:
    return int(INSTANCE_TYPES.get(instance_type, {}).get("VCpuInfo", {}).get("DefaultVCpus", 1))


def market_of(instance: Instance) -> str:
    return instance.lifecycle or "on-demand"


by_account: dict[str, Faults] = defaultdict(Faults)
