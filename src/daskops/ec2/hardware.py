"""What each instance type has."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from daskops.ec2.account import Account, plain_errors
from daskops.model.errors import InputError, did_you_mean

PLATFORMS = {"x86_64": "linux-64", "arm64": "linux-aarch64"}


@dataclass(frozen=True)
class Hardware:
    architecture: str
    vcpus: int
    gpu: str = ""  # maker and model, as in "NVIDIA T4"
    gpus: int = 0  # whole ones, so 0 for a share of one


@plain_errors()
def of(account: Account, types: Collection[str]) -> dict[str, Hardware]:
    pages = account.ec2.get_paginator("describe_instance_types").paginate(
        Filters=[{"Name": "instance-type", "Values": sorted(types)}]
    )
    known: dict[str, Any] = {
        each["InstanceType"]: each for page in pages for each in page["InstanceTypes"]
    }
    for name in sorted(set(types) - known.keys()):
        offers = account.ec2.get_paginator("describe_instance_type_offerings").paginate()
        offered = {o["InstanceType"] for page in offers for o in page["InstanceTypeOfferings"]}
        hint = did_you_mean(name, offered)
        raise InputError(f"There is no instance type {name} in {account.region}. {hint}")
    return {name: _read(known[name]) for name in types}


def _read(info: Any) -> Hardware:
    if not (usable := PLATFORMS.keys() & info["ProcessorInfo"]["SupportedArchitectures"]):
        name = info["InstanceType"]
        raise InputError(f"The instance type {name} does not run Linux on x86-64 or arm64.")
    gpus = info.get("GpuInfo", {}).get("Gpus", [])
    model = f"{gpus[0]['Manufacturer']} {gpus[0]['Name']}" if gpus else ""
    count = sum(each.get("Count", 0) for each in gpus)
    return Hardware(usable.pop(), info["VCpuInfo"]["DefaultVCpus"], model, count)
