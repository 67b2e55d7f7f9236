"""The RunInstances call."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from daskops.ec2 import discovery, tags
from daskops.ec2.account import Account, once_visible
from daskops.ec2.discovery import Instance
from daskops.ec2.images import Image
from daskops.spec.schema import Spec

# The login user that cloud-init is asked to make on an image whose own is not known.
MADE_USER = "ec2-user"
TRY_ANOTHER_ZONE = (
    "InsufficientInstanceCapacity",
    "InsufficientFreeAddressesInSubnet",
    "UnfulfillableCapacity",
    "Unsupported",
)


@dataclass(frozen=True)
class Site:
    """What all of a cluster's launches share."""

    spec: Spec
    tags: Mapping[str, str]
    key_name: str
    security_groups: Sequence[str]
    subnet: str


def parameters(
    site: Site, image: Image, instance_type: str, count: int, own_tags: Mapping[str, str]
) -> dict[str, Any]:
    """One launch's parameters, with a fresh client token. They survive a trip through JSON."""
    spec = site.spec
    user = spec.ssh.user or image.user
    values = {**own_tags, **site.tags, tags.USER: user or MADE_USER}
    disk = {
        "VolumeSize": max(spec.volume.size, image.root_size),
        "VolumeType": spec.volume.type,
        "Encrypted": True,
        "DeleteOnTermination": True,
    }
    interface = {
        "DeviceIndex": 0,
        "SubnetId": site.subnet,
        "Groups": list(site.security_groups),
        "AssociatePublicIpAddress": spec.network.public_ip,
        "DeleteOnTermination": True,
    }
    call = {
        "ClientToken": str(uuid.uuid4()),
        "ImageId": image.id,
        "InstanceType": instance_type,
        "MinCount": 1,
        "MaxCount": count,
        "KeyName": site.key_name,
        "NetworkInterfaces": [interface],
        "BlockDeviceMappings": [{"DeviceName": image.root_device, "Ebs": disk}],
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
        "InstanceInitiatedShutdownBehavior": "stop",
        "TagSpecifications": tags.at_creation(values, "instance", "volume", "network-interface"),
    }
    if user is None:
        call["UserData"] = "#cloud-config\n" + json.dumps({"user": {"name": MADE_USER}})
    if spec.instance_profile:
        key = "Arn" if spec.instance_profile.startswith("arn:") else "Name"
        call["IamInstanceProfile"] = {key: spec.instance_profile}
    return call


def as_builder(call: dict[str, Any], seconds: int) -> dict[str, Any]:
    """The same launch, of a machine that ends itself if whoever launched it is gone."""
    config = json.loads(call.get("UserData", "\n{}").partition("\n")[2])
    config["runcmd"] = [["systemd-run", f"--on-active={seconds}", "systemctl", "poweroff"]]
    user_data = "#cloud-config\n" + json.dumps(config)
    return call | {"UserData": user_data, "InstanceInitiatedShutdownBehavior": "terminate"}


def run(account: Account, call: Mapping[str, Any]) -> dict[str, int]:
    """Launch, and return each instance's place in the launch. A repeated call adds nothing."""
    reply = once_visible(partial(account.ec2.run_instances, **call))
    return {each["InstanceId"]: each["AmiLaunchIndex"] for each in reply["Instances"]}


def unlisted(call: Mapping[str, Any], instance_id: str, index: int, at: float) -> Instance:
    """An instance that a launch returned, as a listing will show it."""
    return discovery.read(
        {
            "InstanceId": instance_id,
            "AmiLaunchIndex": index,
            "State": {"Name": "pending"},
            "LaunchTime": datetime.fromtimestamp(at, UTC),
            "InstanceType": call["InstanceType"],
            "SubnetId": call["NetworkInterfaces"][0]["SubnetId"],
            "Tags": call["TagSpecifications"][0]["Tags"],
        }
    )


def start(account: Account, instance_ids: Sequence[str]) -> None:
    once_visible(partial(account.ec2.start_instances, InstanceIds=instance_ids))


def stop(account: Account, instance_ids: Sequence[str]) -> None:
    once_visible(partial(account.ec2.stop_instances, InstanceIds=instance_ids))
