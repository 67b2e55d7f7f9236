"""Instance types, and the subnets in which they can run."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from daskops.ec2.account import Account, plain_errors
from daskops.model.errors import InputError

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import FilterTypeDef

PLATFORMS = {"x86_64": "linux-64", "arm64": "linux-aarch64"}


@dataclass(frozen=True)
class Subnet:
    id: str
    vpc: str
    zone: str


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
            nearest = difflib.get_close_matches(name, sorted(offered), n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise InputError(f"There is no instance type {name} in {account.region}.{hint}")
        if not (usable := PLATFORMS.keys() & supported[name]):
            raise InputError(f"The instance type {name} does not run Linux on x86-64 or arm64.")
        found[name] = usable.pop()
    return found


@plain_errors()
def subnets(account: Account, types: Collection[str], chosen: str | None) -> list[Subnet]:
    """The chosen subnet, or the default ones, in zones that offer all the types."""
    by: FilterTypeDef = {"Name": "default-for-az", "Values": ["true"]}
    if chosen:
        by = {"Name": "subnet-id", "Values": [chosen]}
    pages = account.ec2.get_paginator("describe_subnets").paginate(Filters=[by])
    found = [
        Subnet(each["SubnetId"], each["VpcId"], each["AvailabilityZone"])
        for page in pages
        for each in page["Subnets"]
    ]
    if not found and chosen:
        raise InputError(f"There is no subnet {chosen} in {account}.")
    if not found:
        raise InputError(
            f"There is no default VPC in {account}. Set `network: {{subnet: ...}}` in "
            "cluster.yaml, or run `aws ec2 create-default-vpc`."
        )
    wanted: list[FilterTypeDef] = [{"Name": "instance-type", "Values": sorted(types)}]
    offers = _offerings(account, "availability-zone", wanted)
    offered = {(each["InstanceType"], each["Location"]) for each in offers}
    fitting = [s for s in found if all((name, s.zone) in offered for name in types)]
    if not fitting:
        zones = ", ".join(sorted(subnet.zone for subnet in found))
        raise InputError(f"No zone among {zones} offers {' and '.join(sorted(types))}.")
    return sorted(fitting, key=lambda subnet: subnet.zone)


def _offerings(account: Account, location: Any, filters: "list[FilterTypeDef]") -> list[Any]:
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType=location, Filters=filters
    )
    return [each for page in pages for each in page["InstanceTypeOfferings"]]
