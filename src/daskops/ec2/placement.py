"""Instance types, and the subnets in which they can run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from daskops.ec2.account import Account, plain_errors
from daskops.model.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import FilterTypeDef

PLATFORMS = {"x86_64": "linux-64", "arm64": "linux-aarch64"}


@dataclass(frozen=True)
class Subnet:
    id: str
    vpc: str
    zone: str
    types: frozenset[str]  # those of the cluster's that its zone offers


@plain_errors()
def architectures(account: Account, types: Collection[str]) -> dict[str, str]:
    pages = account.ec2.get_paginator("describe_instance_types").paginate(
        Filters=[{"Name": "instance-type", "Values": sorted(types)}]
    )
    supported: dict[str, Collection[str]] = {
        each["InstanceType"]: each["ProcessorInfo"]["SupportedArchitectures"]
        for page in pages
        for each in page["InstanceTypes"]
    }
    found = {}
    for name in types:
        if name not in supported:
            offered = {each["InstanceType"] for each in _offerings(account, "region", [])}
            hint = did_you_mean(name, offered)
            raise InputError(f"There is no instance type {name} in {account.region}. {hint}")
        if not (usable := PLATFORMS.keys() & supported[name]):
            raise InputError(f"The instance type {name} does not run Linux on x86-64 or arm64.")
        found[name] = usable.pop()
    return found


@plain_errors()
def subnets(
    account: Account, types: Collection[str], chosen: str | None, in_use: Collection[str] = ()
) -> list[Subnet]:
    """The chosen subnet, or else the default ones, all in the network of those in use."""
    used = _subnets(account, "subnet-id", sorted(in_use)) if in_use else []
    by, value = ("subnet-id", chosen) if chosen else ("default-for-az", "true")
    found = [
        s for s in _subnets(account, by, [value]) if not used or s["VpcId"] == used[0]["VpcId"]
    ]
    if not found and chosen:
        place = "the cluster's VPC" if used else account
        raise InputError(f"There is no subnet {chosen} in {place}.")
    if not found and not used:
        raise InputError(
            f"There is no default VPC in {account}. Set `network: {{subnet: ...}}` in "
            "cluster.yaml, or run `aws ec2 create-default-vpc`."
        )
    wanted: list[FilterTypeDef] = [{"Name": "instance-type", "Values": sorted(types)}]
    offers = _offerings(account, "availability-zone", wanted)
    usable = {
        Subnet(
            each["SubnetId"],
            each["VpcId"],
            each["AvailabilityZone"],
            frozenset(
                o["InstanceType"] for o in offers if o["Location"] == each["AvailabilityZone"]
            ),
        )
        for each in (found if chosen else [*used, *found])
    }
    return sorted(usable, key=lambda subnet: subnet.zone)


def _subnets(account: Account, by: str, values: list[str]) -> list[Any]:
    pages = account.ec2.get_paginator("describe_subnets").paginate(
        Filters=[{"Name": by, "Values": values}]
    )
    return [each for page in pages for each in page["Subnets"]]


def _offerings(account: Account, location: Any, filters: "list[FilterTypeDef]") -> list[Any]:
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType=location, Filters=filters
    )
    return [each for page in pages for each in page["InstanceTypeOfferings"]]
