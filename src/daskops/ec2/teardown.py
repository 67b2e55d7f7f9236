"""Removing everything that carries a cluster's tags."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from daskops.ec2 import access, discovery, power
from daskops.ec2.account import Account, AwsError, plain_errors
from daskops.ec2.tags import Label

# EC2 gives these until a terminated instance has let go of its disk and network interface.
STILL_IN_USE = ("DependencyViolation", "VolumeInUse", "IncorrectState")


@dataclass(frozen=True)
class Leftover:
    kind: str
    id: str
    delete: Callable[[], object]


@plain_errors()
def leftovers(account: Account, label: Label) -> list[Leftover]:
    """The cluster's volumes, key pairs and security groups."""
    ec2 = account.ec2
    pages = ec2.get_paginator("describe_volumes").paginate(Filters=label.filters())
    volumes = {
        volume["VolumeId"]: "volume" if volume.get("Attachments") else "detached volume"
        for page in pages
        for volume in page["Volumes"]
        if label.marks(volume)
    }
    pairs = ec2.describe_key_pairs(Filters=label.filters())["KeyPairs"]
    keys = [pair["KeyName"] for pair in pairs if label.marks(pair)]
    groups = [group["GroupId"] for group in access.groups(account, label)]
    return [
        *(Leftover(volumes[v], v, partial(ec2.delete_volume, VolumeId=v)) for v in volumes),
        *(Leftover("key pair", k, partial(ec2.delete_key_pair, KeyName=k)) for k in keys),
        *(
            Leftover("security group", g, partial(ec2.delete_security_group, GroupId=g))
            for g in groups
        ),
    ]


@dataclass
class Teardown:
    account: Account
    label: Label
    awaited: set[str]  # instances that are known to exist, whatever a listing says
    on_terminated: Callable[[set[str]], None] = lambda ids: None
    refused: dict[str, str] = field(default_factory=dict)

    def run(self, seconds: float) -> dict[str, str]:
        """Delete until a fresh listing is empty. Return what is left, each with the reason."""
        deadline, pause = time.monotonic() + seconds, 0.2
        while True:
            late = time.monotonic() > deadline
            try:
                left = self._instances() or self._rest()
                if late or left.keys() <= self.refused.keys():
                    return {name: self.refused.get(name, why) for name, why in left.items()}
            except AwsError as error:
                if late or not error.passing:
                    raise
            time.sleep(pause)
            pause = min(pause * 1.3, 3)

    def _instances(self) -> dict[str, str]:
        nodes = {each.node.id: each.node for each in discovery.instances(self.account, self.label)}
        unlisted = sorted(self.awaited - nodes.keys())
        self.awaited = {*unlisted, *(node.id for node in nodes.values() if node.alive)}
        doomed = sorted(self.awaited.difference(unlisted, self.refused))
        errors = power.switch(self.account, "terminate", doomed)
        self.on_terminated(set(doomed) - errors.keys())
        self.refused |= {i: str(e) for i, e in errors.items() if e.code != power.NOT_FOUND}
        with contextlib.suppress(AwsError):  # EC2 often knows an id before it lists it
            power.all_or_none(self.account, "terminate", unlisted[: power.BATCH])
        left = {i: f"still {node.state}" for i, node in nodes.items() if node.state != "terminated"}
        return left | dict.fromkeys(unlisted, "launched, and not yet listed by EC2")

    def _rest(self) -> dict[str, str]:
        listed = {}
        for each in leftovers(self.account, self.label):
            listed[each.id] = f"the {each.kind} is still listed"
            try:
                with plain_errors():
                    each.delete()
            except AwsError as error:
                listed[each.id] = str(error)
                gone = error.code.endswith("NotFound")
                if not (gone or error.passing or error.code in STILL_IN_USE):
                    self.refused[each.id] = str(error)
        return listed
