"""Finding machines by their tags. The driver and the inventory plugin both come through here."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from daskops.ec2 import tags
from daskops.ec2.account import Account, plain_errors
from daskops.ec2.tags import Label
from daskops.model.errors import DaskopsError
from daskops.model.node import DEFAULT_GROUP, Node

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import FilterTypeDef, InstanceTypeDef

LIVE_STATES = ["pending", "running", "stopping", "stopped"]


@dataclass(frozen=True)
class Instance:
    node: Node
    cluster_id: str
    subnet: str
    architecture: str
    client_token: str
    profile: str
    zone: str
    key_pair: str
    created: datetime


@dataclass(frozen=True)
class Summary:
    name: str
    owner: str
    nodes: list[Node]
    zones: dict[str, str]  # by node id
    launched: datetime


def instances(account: Account, label: Label) -> list[Instance]:
    """A cluster's instances in node order, with those that EC2 still lists as terminated."""
    found = [read(each) for each in _describe(account, label.filters()) if label.marks(each)]
    return sorted(found, key=lambda each: (each.node.number, each.node.launched, each.node.id))


def clusters(account: Account) -> list[Summary]:
    """Every cluster in the region, whoever owns it."""
    filters: list[FilterTypeDef] = [
        {"Name": "tag-key", "Values": [tags.CLUSTER]},
        {"Name": "instance-state-name", "Values": LIVE_STATES},
    ]
    nodes: dict[tuple[str, str], list[Node]] = {}
    zones: dict[str, str] = {}
    times: dict[tuple[str, str], list[datetime]] = {}
    for each in _describe(account, filters):
        zones[each["InstanceId"]] = each["Placement"]["AvailabilityZone"]
        values = tags.of(each)
        key = (values[tags.CLUSTER], values.get(tags.OWNER, ""))
        nodes.setdefault(key, []).append(_node(each))
        times.setdefault(key, []).append(_created(each))
    return [
        Summary(name, owner, found, zones, min(times[name, owner]))
        for (name, owner), found in sorted(nodes.items())
    ]


@plain_errors()
def disks(account: Account) -> dict[Label, list[tuple[str, int]]]:
    """The type and GB of each cluster's volumes, attached or not."""
    pages = account.ec2.get_paginator("describe_volumes").paginate(
        Filters=[{"Name": "tag-key", "Values": [tags.CLUSTER]}]
    )
    found: dict[Label, list[tuple[str, int]]] = {}
    for volume in (each for page in pages for each in page["Volumes"]):
        if (values := tags.of(volume)).get(tags.CLUSTER) and "delet" not in volume["State"]:
            label = Label(values[tags.CLUSTER], values.get(tags.OWNER, ""))
            found.setdefault(label, []).append((volume["VolumeType"], volume["Size"]))
    return found


@plain_errors()
def regions(account: Account) -> list[str]:
    return sorted(each["RegionName"] for each in account.ec2.describe_regions()["Regions"])


def read(instance: "InstanceTypeDef") -> Instance:
    values = tags.of(instance)
    if values.get(tags.FORMAT, tags.CURRENT_FORMAT) != tags.CURRENT_FORMAT:
        raise DaskopsError(f"{instance['InstanceId']} was made by a newer daskops. Upgrade it.")
    return Instance(
        node=_node(instance),
        cluster_id=values.get(tags.ID, ""),
        subnet=instance.get("SubnetId", ""),
        architecture=instance.get("Architecture", ""),
        client_token=instance.get("ClientToken", ""),
        profile=instance.get("IamInstanceProfile", {}).get("Arn", ""),
        zone=instance.get("Placement", {}).get("AvailabilityZone", ""),
        key_pair=instance.get("KeyName", ""),
        created=_created(instance),
    )


def _created(instance: "InstanceTypeDef") -> datetime:
    """EC2 renews LaunchTime at every start. A disk's attachment keeps its date."""
    attached = (disk["Ebs"]["AttachTime"] for disk in instance.get("BlockDeviceMappings", []))
    return min([instance["LaunchTime"], *attached])


def _node(instance: "InstanceTypeDef") -> Node:
    values = tags.of(instance)
    state = instance["State"]["Name"]
    head = values.get(tags.ROLE) == "head"
    first, gpus = values.get(tags.FIRST, ""), values.get(tags.GPUS, "")
    private = instance.get("PrivateIpAddress")
    return Node(
        id=instance["InstanceId"],
        number=(int(first) if first.isdecimal() else 0) + instance.get("AmiLaunchIndex", 0),
        role="head" if head else "worker",
        group=None if head else values.get(tags.GROUP, DEFAULT_GROUP),
        user=values.get(tags.USER, ""),
        # A pending instance shows its private address before it has its public one.
        address=instance.get("PublicIpAddress") or (private if state == "running" else None),
        private_address=private,
        state=state,
        state_reason=instance.get("StateReason", {}).get("Message", ""),
        instance_type=instance["InstanceType"],
        spot=instance.get("InstanceLifecycle") == "spot",
        gpus=int(gpus) if gpus.isdecimal() else 0,
        launched=instance["LaunchTime"],
    )


def running_types(account: Account) -> Counter[tuple[str, bool]]:
    """How many instances of each type and market run in the region, whoever launched them."""
    every = _describe(account, [{"Name": "instance-state-name", "Values": ["pending", "running"]}])
    return Counter((each["InstanceType"], "InstanceLifecycle" in each) for each in every)


@plain_errors()
def _describe(account: Account, filters: "list[FilterTypeDef]") -> "list[InstanceTypeDef]":
    pages = account.ec2.get_paginator("describe_instances").paginate(
        Filters=filters, PaginationConfig={"PageSize": 1000}
    )
    return [each for page in pages for r in page["Reservations"] for each in r["Instances"]]
