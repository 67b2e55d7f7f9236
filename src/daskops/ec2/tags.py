"""The tags that make AWS the record of which machines exist."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mypy_boto3_ec2.literals import ResourceTypeType
    from mypy_boto3_ec2.type_defs import FilterTypeDef, TagSpecificationTypeDef

CLUSTER = "daskops:cluster"
ID = "daskops:id"
OWNER = "daskops:owner"
FORMAT = "daskops:format"
ROLE = "daskops:role"
GROUP = "daskops:group"
FIRST = "daskops:first"  # the number of a launch's first node
GPUS = "daskops:gpus"  # how many of its GPUs daskops uses
USER = "daskops:user"  # the login user
IMAGE = "daskops:image"  # a baked image's name
BASE = "daskops:base"  # the image that it was baked on
HOLDS = "daskops:holds"  # digests of the environment in a baked image
CURRENT_FORMAT = "1"


def of(resource: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}


def at_creation(
    values: Mapping[str, str], *kinds: "ResourceTypeType"
) -> "list[TagSpecificationTypeDef]":
    return [
        {"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in values.items()]}
        for kind in kinds
    ]


@dataclass(frozen=True)
class Label:
    """Whose cluster a resource belongs to."""

    name: str
    owner: str

    def filters(self) -> "list[FilterTypeDef]":
        return [{"Name": f"tag:{CLUSTER}", "Values": [self.name]}]

    def marks(self, resource: Mapping[str, Any]) -> bool:
        """Filters match wildcards, so whatever they return is compared again here."""
        found = of(resource)
        return (found.get(CLUSTER), found.get(OWNER)) == (self.name, self.owner)

    def values(self, cluster_id: str, extra: Mapping[str, str]) -> dict[str, str]:
        ours = {CLUSTER: self.name, ID: cluster_id, OWNER: self.owner, FORMAT: CURRENT_FORMAT}
        return {**extra, **ours}
