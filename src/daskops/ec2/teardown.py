"""Removing everything that carries a cluster's tags."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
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


def remove(
    account: Account, label: Label, unlisted: Collection[str], seconds: float
) -> dict[str, str]:
    """Delete until a fresh listing is empty. Return what is left, each with the reason.

    `unlisted` are instances known from a launch reply, which listings may not show yet.
    """
    deadline = time.monotonic() + seconds
    awaited = set(unlisted)
    refused: dict[str, str] = {}
    pause = 0.2
    while True:
        nodes = [each.node for each in discovery.instances(account, label)]
        awaited -= {node.id for node in nodes}
        doomed = [node.id for node in nodes if node.alive and node.id not in refused]
        errors = power.switch(account, "terminate", doomed + sorted(awaited))
        refused |= {i: str(error) for i, error in errors.items() if error.code != power.NOT_FOUND}
        left = {node.id: f"still {node.state}" for node in nodes if node.state != "terminated"}
        left |= dict.fromkeys(awaited, "launched, and not yet listed by EC2")
        if not left:
            left, gave_up = _delete(leftovers(account, label))
            refused |= gave_up
        if left.keys() <= refused.keys() or time.monotonic() > deadline:
            return {name: refused.get(name, reason) for name, reason in left.items()}
        time.sleep(pause)
        pause = min(pause * 1.3, 3)


def _delete(found: list[Leftover]) -> tuple[dict[str, str], dict[str, str]]:
    """Return all that was listed, and the part of it that AWS will not delete."""
    listed, refused = {}, {}
    for each in found:
        listed[each.id] = f"the {each.kind} is still listed"
        try:
            with plain_errors():
                each.delete()
        except AwsError as error:
            listed[each.id] = str(error)
            if error.code not in STILL_IN_USE and not error.code.endswith("NotFound"):
                refused[each.id] = str(error)
    return listed, refused
