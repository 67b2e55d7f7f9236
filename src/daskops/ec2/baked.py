"""The images that daskops bakes, and their snapshots."""

import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from daskops.ec2 import tags
from daskops.ec2.account import Account, AwsError, once_visible, plain_errors, unless
from daskops.model.errors import DaskopsError

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import FilterTypeDef, ImageTypeDef

BAKED: "list[FilterTypeDef]" = [{"Name": "tag-key", "Values": [tags.IMAGE]}]


@plain_errors()
def listing(account: Account) -> "list[ImageTypeDef]":
    pages = account.ec2.get_paginator("describe_images").paginate(Owners=["self"], Filters=BAKED)
    found = (image for page in pages for image in page["Images"])
    return sorted(
        (image for image in found if image["State"] != "deregistered"),
        key=lambda image: (tags.of(image)[tags.IMAGE], image["CreationDate"]),
    )


def named(account: Account, name: str, owner: str) -> "list[ImageTypeDef]":
    return [image for image in listing(account) if _marks(tags.of(image), name, owner)]


@plain_errors()
def create(account: Account, instance_id: str, values: Mapping[str, str]) -> str:
    """Of the disks that the builder was launched with, and none that was attached since."""
    (found,) = account.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"]
    disks = found["Instances"][0]["BlockDeviceMappings"]
    added = [each["DeviceName"] for each in disks if not each["Ebs"]["DeleteOnTermination"]]
    name = f"daskops-{values[tags.IMAGE]}-{instance_id}"
    with unless("InvalidAMIName.Duplicate"):  # an earlier try worked, and its reply was lost
        return account.ec2.create_image(
            InstanceId=instance_id,
            Name=name,
            Description="Baked by daskops",
            BlockDeviceMappings=[{"DeviceName": device, "NoDevice": ""} for device in added],
            TagSpecifications=tags.at_creation(values, "image", "snapshot"),
        )["ImageId"]
    return once_visible(partial(_id_of, account, name))


def _id_of(account: Account, name: str) -> str:
    for image in (each for each in listing(account) if each["Name"] == name):
        return image["ImageId"]
    raise AwsError("InvalidAMIID.NotFound", f"EC2 does not list the image {name}.")


def wait(account: Account, image_id: str, seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.3
    describe = partial(account.ec2.describe_images, ImageIds=[image_id])
    while time.monotonic() < deadline:
        try:
            found = once_visible(describe)["Images"]
        except AwsError as error:
            if not error.passing:
                raise
            found = []
        state = found[0]["State"] if found else "pending"
        if state == "available":
            return
        if state != "pending":
            reason = found[0].get("StateReason", {}).get("Message", "EC2 gave no reason")
            raise DaskopsError(f"The image {image_id} is {state}: {reason}")
        time.sleep(pause)
        pause = min(pause * 1.5, 10)
    raise DaskopsError(f"The image {image_id} was not ready within {seconds:.0f} s.")


@plain_errors()
def delete(account: Account, name: str, owner: str, image_ids: list[str]) -> list[str]:
    """Delete these images, and every snapshot of that name that no image uses. Return the ids."""
    snapshots = _snapshots(account, name, owner)
    for image_id in image_ids:
        account.ec2.deregister_image(ImageId=image_id)
    in_use = {
        disk.get("Ebs", {}).get("SnapshotId")
        for image in listing(account)
        for disk in image["BlockDeviceMappings"]
        if image["ImageId"] not in image_ids
    }
    unused = [snapshot for snapshot in snapshots if snapshot not in in_use]
    for snapshot in unused:
        _delete_snapshot(account, snapshot)
    return [*image_ids, *unused]


def _snapshots(account: Account, name: str, owner: str) -> list[str]:
    pages = account.ec2.get_paginator("describe_snapshots").paginate(
        OwnerIds=[account.number], Filters=BAKED
    )
    found = (snapshot for page in pages for snapshot in page["Snapshots"])
    return [each["SnapshotId"] for each in found if _marks(tags.of(each), name, owner)]


def _delete_snapshot(account: Account, snapshot: str) -> None:
    deadline = time.monotonic() + 30
    while True:
        try:
            with plain_errors():
                account.ec2.delete_snapshot(SnapshotId=snapshot)
            return
        except AwsError as error:
            # EC2 takes a moment to notice that the image has gone.
            if error.code != "InvalidSnapshot.InUse" or time.monotonic() > deadline:
                raise
            time.sleep(2)


def _marks(values: Mapping[str, str], name: str, owner: str) -> bool:
    return (values.get(tags.IMAGE), values.get(tags.OWNER)) == (name, owner)
