"""The RunInstances call."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from daskops.ec2 import discovery, iam, tags, user_data
from daskops.ec2.account import FULL, Account, once_visible
from daskops.ec2.discovery import Instance
from daskops.ec2.images import DEEP_LEARNING, Image
from daskops.spec.schema import Spec

GPU_ROOM = 30  # GB beside the Deep Learning image, for an environment with CUDA's libraries
BATCH = 100  # the most that AWS advises for one call
NEW_SECONDS = 60  # for EC2 to learn of a new key pair, security group or instance profile
NO_CAPACITY = (
    *FULL,
    "InsufficientFreeAddressesInSubnet",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
)
# These hold in every zone, and may let a smaller launch through.
OVER_QUOTA = (
    "InstanceLimitExceeded",
    "MaxSpotInstanceCountExceeded",
    "RequestResourceCountExceeded",
    "ResourceCountExceeded",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
)


@dataclass(frozen=True)
class Site:
    """What all of a cluster's launches share."""

    spec: Spec
    tags: Mapping[str, str]
    key_name: str
    security_groups: Sequence[str]
    extra_key: str | None = None  # the key in use here, when the key pair may be another


@dataclass(frozen=True)
class Pool:
    """Where instances can come from."""

    instance_type: str
    subnet: str
    spot: bool = False
    max_price: float | None = None


def disk_size(spec: Spec, image: Image) -> int:
    full = image.base == DEEP_LEARNING and not image.holds
    room = GPU_ROOM if full and "size" not in spec.volume.model_fields_set else 0
    return max(spec.volume.size, image.root_size + room)


def parameters(
    site: Site,
    pool: Pool,
    image: Image,
    count: int,
    own_tags: Mapping[str, str],
    builder_seconds: int | None = None,
) -> dict[str, Any]:
    """One launch's parameters, with a fresh client token. They survive a trip through JSON."""
    spec = site.spec
    user = spec.ssh.user or image.user
    values = {**own_tags, **site.tags, tags.USER: user or user_data.MADE_USER}
    config = user_data.for_builder(builder_seconds) if builder_seconds else user_data.for_node(spec)
    config |= {"ssh_authorized_keys": [site.extra_key]} if site.extra_key else {}
    root = {"VolumeSize": disk_size(spec, image), "VolumeType": spec.volume.type}
    others: dict[str, dict[str, Any]] = {
        device: {"VolumeSize": size} for device, size in image.other_disks
    }
    disks = [
        {"DeviceName": device, "Ebs": disk | {"Encrypted": True, "DeleteOnTermination": True}}
        for device, disk in {image.root_device: root, **others}.items()
    ]
    interface = {
        "DeviceIndex": 0,
        "SubnetId": pool.subnet,
        "Groups": list(site.security_groups),
        "AssociatePublicIpAddress": spec.network.public_ip,
        "DeleteOnTermination": True,
    }
    call: dict[str, Any] = {
        "ClientToken": str(uuid.uuid4()),
        "ImageId": image.id,
        "InstanceType": pool.instance_type,
        "MinCount": 1,
        "MaxCount": count,
        "KeyName": site.key_name,
        "NetworkInterfaces": [interface],
        "BlockDeviceMappings": disks,
        "Monitoring": {"Enabled": spec.monitoring},
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
        "InstanceInitiatedShutdownBehavior": "terminate"
        if pool.spot or builder_seconds
        else "stop",
        "TagSpecifications": tags.at_creation(values, "instance", "volume", "network-interface"),
    }
    if config or not user:
        call["UserData"] = user_data.document(config, user_known=bool(user))
    if pool.spot:
        # A one-time request ends with its instance. A persistent one would launch another.
        market = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        market |= {"MaxPrice": f"{pool.max_price:f}"} if pool.max_price else {}
        call["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": market}
        call["TagSpecifications"] += tags.at_creation(values, "spot-instances-request")
    if (profile := iam.profile_of(spec, site.tags[tags.ID])) and not (
        builder_seconds and spec.buckets
    ):
        call["IamInstanceProfile"] = profile
    return call


def run(account: Account, call: Mapping[str, Any], patience: float) -> dict[str, int]:
    """Launch, and return each instance's place in the launch. A repeated call adds nothing."""
    reply = once_visible(partial(account.ec2.run_instances, **call), patience)
    return {each["InstanceId"]: each["AmiLaunchIndex"] for each in reply["Instances"]}


def unlisted(call: Mapping[str, Any], instance_id: str, index: int, at: float) -> Instance:
    """An instance that a launch returned, as a listing will show it."""
    market: Any = call.get("InstanceMarketOptions", {}).get("MarketType")
    return discovery.read(
        {
            "InstanceLifecycle": market,
            "InstanceId": instance_id,
            "AmiLaunchIndex": index,
            "State": {"Name": "pending"},
            "LaunchTime": datetime.fromtimestamp(at, UTC),
            "InstanceType": call["InstanceType"],
            "SubnetId": call["NetworkInterfaces"][0]["SubnetId"],
            "Tags": call["TagSpecifications"][0]["Tags"],
        }
    )
