"""Which AMI a spec's `image` means."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from daskops.ec2 import baked, tags
from daskops.ec2.account import Account, AwsError, plain_errors
from daskops.model.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import ImageTypeDef


@dataclass(frozen=True)
class Stock:
    owner: str  # without it, a search by name would also find strangers' images
    pattern: str
    x86_name: str = "amd64"
    arm_name: str = "arm64"
    user: str | None = None  # where its owner's images differ in that


DEEP_LEARNING = "deep-learning"
STOCK = {
    "debian-13": Stock("136693071363", "debian-13-{arch}-2*"),
    "debian-12": Stock("136693071363", "debian-12-{arch}-2*"),
    "ubuntu-24.04": Stock(
        "099720109477", "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{arch}-server-*"
    ),
    "al2023": Stock("137112412989", "al2023-ami-2023.*-kernel-*-{arch}", "x86_64"),
    DEEP_LEARNING: Stock(
        "amazon",
        "Deep Learning {arch}Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *",
        "",
        "ARM64 ",
        "ubuntu",
    ),
}
# The login user of each publisher's images.
USERS = {"136693071363": "admin", "099720109477": "ubuntu", "137112412989": "ec2-user"}
MAX_ANCESTORS = 5


@dataclass(frozen=True)
class Image:
    id: str
    user: str | None  # None: the image's own login user is not known
    root_device: str
    root_size: int
    holds: str  # empty unless daskops baked it
    base: str  # its name, or that of the image that it was baked on
    other_disks: tuple[tuple[str, int], ...]  # each one's device and GB


@plain_errors()
def find(account: Account, name: str, architecture: str, owner: str) -> Image:
    if name in STOCK:
        image = _stock(account, name, architecture)
    elif not name.startswith("ami-"):
        image = _baked(account, name, architecture, owner)
    elif found := _by_id(account, name):
        image = found
    else:
        raise InputError(f"There is no image {name} in {account}. AMI ids differ by region.")
    if image["Architecture"] != architecture:
        raise InputError(
            f"The image {name} is for {image['Architecture']}, and the instance type is "
            f"{architecture}. Choose an image and types that agree."
        )
    if image["State"] != "available":
        raise InputError(f"The image {name} is {image['State']}, not available.")
    root = image["RootDeviceName"]
    disks = {disk["DeviceName"]: disk.get("Ebs", {}) for disk in image["BlockDeviceMappings"]}
    size = disks.get(root, {}).get("VolumeSize", 0)
    holds = tags.of(image).get(tags.HOLDS, "")
    user = (STOCK[name].user if name in STOCK else None) or _login_user(account, image)
    others = tuple((d, ebs["VolumeSize"]) for d, ebs in disks.items() if ebs and d != root)
    base = tags.of(image).get(tags.BASE, name)
    return Image(image["ImageId"], user, root, size, holds, base, others)


def _login_user(account: Account, image: "ImageTypeDef | None") -> str | None:
    """That of the image, or of the image that it was made from."""
    for _ in range(MAX_ANCESTORS):
        if image is None:
            break
        if user := tags.of(image).get(tags.USER) or USERS.get(image["OwnerId"]):
            return user
        image = _by_id(account, image["SourceImageId"]) if image.get("SourceImageId") else None
    return None


def _by_id(account: Account, image_id: str) -> "ImageTypeDef | None":
    try:
        with plain_errors():
            found = account.ec2.describe_images(ImageIds=[image_id])["Images"]
    except AwsError as error:
        if not error.code.startswith("InvalidAMIID"):
            raise
        found = []
    return found[0] if found else None


def _baked(account: Account, name: str, architecture: str, owner: str) -> "ImageTypeDef":
    """The caller's own image of that name, else a colleague's."""
    every = baked.listing(account)
    named = [image for image in every if tags.of(image)[tags.IMAGE] == name]
    if not named:
        names = [*STOCK, *sorted({tags.of(image)[tags.IMAGE] for image in every})]
        raise InputError(
            f"Unknown image {name!r}. {did_you_mean(name, names)} "
            f"Give an AMI id or one of: {', '.join(names)}"
        )
    return max(
        named,
        key=lambda image: (
            image["Architecture"] == architecture,
            image["State"] == "available",
            tags.of(image).get(tags.OWNER) == owner,
            image["CreationDate"],
        ),
    )


def _stock(account: Account, name: str, architecture: str) -> "ImageTypeDef":
    stock = STOCK[name]
    pattern = stock.pattern.format(
        arch=stock.x86_name if architecture == "x86_64" else stock.arm_name
    )
    pages = account.ec2.get_paginator("describe_images").paginate(
        Owners=[stock.owner], Filters=[{"Name": "name", "Values": [pattern]}]
    )
    found = [image for page in pages for image in page["Images"] if image["State"] == "available"]
    if not found:
        raise InputError(f"There is no {name} image for {architecture} in {account}.")
    return max(found, key=lambda image: (image["CreationDate"], image["Name"]))
