"""The subnets that a cluster may launch into."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from daskops.ec2.account import Account, plain_errors
from daskops.model.errors import InputError
from daskops.spec.schema import Network


@dataclass(frozen=True)
class Subnet:
    id: str
    vpc: str
    zone: str
    cidr: str
    types: frozenset[str]  # those of the cluster's that its zone offers


@plain_errors()
def subnets(
    account: Account, types: Collection[str], network: Network, in_use: Collection[str] = ()
) -> list[Subnet]:
    """The spec's subnet, those of its VPC, or the default ones, in the VPC of those in use."""
    used = _subnets(account, "subnet-id", sorted(in_use)) if in_use else []
    found = [
        each for each in _named(account, network) if not used or each["VpcId"] == used[0]["VpcId"]
    ]
    if not found and (network.subnet or network.vpc):
        what = f"subnet {network.subnet}" if network.subnet else f"fitting subnet of {network.vpc}"
        place = "the cluster's VPC" if used else account
        raise InputError(f"There is no {what} in {place}.")
    if not found and not used:
        raise InputError(
            f"There is no default VPC in {account}. Set `network: {{subnet: ...}}` in "
            "cluster.yaml, or run `aws ec2 create-default-vpc`."
        )
    found = found if network.subnet else [*used, *found]
    if zones := network.zones:
        there = ", ".join(sorted({each["AvailabilityZone"] for each in found}))
        if not (found := [each for each in found if each["AvailabilityZone"] in zones]):
            raise InputError(f"No subnet is in {' or '.join(zones)}. There are some in: {there}")
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": sorted(types)}],
    )
    offers = [each for page in pages for each in page["InstanceTypeOfferings"]]
    usable = {
        Subnet(
            each["SubnetId"],
            each["VpcId"],
            zone := each["AvailabilityZone"],
            each["CidrBlock"],
            frozenset(offer["InstanceType"] for offer in offers if offer["Location"] == zone),
        )
        for each in found
    }
    return sorted(usable, key=lambda subnet: (subnet.zone, subnet.id))


def _named(account: Account, network: Network) -> list[Any]:
    if network.subnet:
        found = _subnets(account, "subnet-id", [network.subnet])
        return [each for each in found if network.vpc in (None, each["VpcId"])]
    if network.vpc is None:
        return _subnets(account, "default-for-az", ["true"])
    # A subnet that hands out public addresses is one that leads to the internet.
    found = _subnets(account, "vpc-id", [network.vpc])
    return [s for s in found if s.get("MapPublicIpOnLaunch") == network.public_ip] or found


def _subnets(account: Account, by: str, values: list[str]) -> list[Any]:
    pages = account.ec2.get_paginator("describe_subnets").paginate(
        Filters=[{"Name": by, "Values": values}]
    )
    return [each for page in pages for each in page["Subnets"] if "CidrBlock" in each]
