"""Who may log in: the cluster's key pair and its security group."""

import hashlib
import os
import socket
import urllib.request
from collections.abc import Mapping, Sequence
from functools import partial
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from daskops.ec2 import tags
from daskops.ec2.account import Account, AwsError, once_visible, plain_errors, unless
from daskops.ec2.tags import Label
from daskops.model.errors import InputError

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import IpPermissionTypeDef, SecurityGroupTypeDef

ADDRESS_URL = "https://checkip.amazonaws.com"
LISTED = "daskops allow_from"


def caller_address() -> str:
    """This machine's address as the internet sees it, as a /32."""
    url = os.environ.get("DASKOPS_ADDRESS_URL") or ADDRESS_URL
    # SSH does not go through an HTTP proxy, so the proxy's address would be the wrong one.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=10) as reply:
            return f"{IPv4Address(reply.read(64).decode().strip())}/32"
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot learn this machine's public address from {url} ({error}). "
            "Give it in cluster.yaml, as in `network: {allow_from: [203.0.113.7/32]}`."
        ) from None


def address_toward(private_address: str) -> str:
    """This machine's address on its route into a private network, as a /32. Nothing is sent."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((private_address, 22))
            return f"{probe.getsockname()[0]}/32"
    except OSError as error:
        raise InputError(f"This machine has no route to {private_address} ({error}).") from None


def ssh_sources(
    allow_from: Sequence[str], machine_id: str, inside: str | None
) -> dict[str, list[str]]:
    """The ranges that may reach SSH, under the description that marks each kind of rule.

    `inside` is an address of the cluster's network, if its nodes have no public ones.
    """
    own = [] if allow_from else [address_toward(inside) if inside else caller_address()]
    return {LISTED: list(allow_from), f"daskops machine {machine_id}": own}


def key_name(public_key: str, values: Mapping[str, str]) -> str:
    """Named after the key, so that a name in use always stands for this same key."""
    return f"daskops-{values[tags.CLUSTER]}-{values[tags.ID]}-{_digest(public_key)}"


def stands_for_another_key(name: str, public_key: str) -> bool:
    return name.startswith("daskops-") and not name.endswith(_digest(public_key))


def _digest(public_key: str) -> str:
    return hashlib.sha256(public_key.split()[1].encode()).hexdigest()[:8]


@plain_errors()
def ensure_key_pair(account: Account, public_key: str, values: Mapping[str, str]) -> str:
    name = key_name(public_key, values)
    with unless("InvalidKeyPair.Duplicate"):
        account.ec2.import_key_pair(
            KeyName=name,
            PublicKeyMaterial=public_key.encode(),
            TagSpecifications=tags.at_creation(values, "key-pair"),
        )
    return name


def own(account: Account, key_pair: str | None, named: Sequence[str], vpc: str) -> list[str]:
    """The ids of the spec's own security groups. What it names and the account lacks is refused."""
    try:
        with plain_errors():
            if key_pair:
                account.ec2.describe_key_pairs(KeyNames=[key_pair])
            pages = account.ec2.get_paginator("describe_security_groups").paginate(
                Filters=[{"Name": "vpc-id", "Values": [vpc]}]
            )
            found = [group for page in (pages if named else ()) for group in page["SecurityGroups"]]
    except AwsError as error:
        raise InputError(f"{error} ({account})") from error
    ids = {name: g["GroupId"] for g in found for name in (g["GroupName"], g["GroupId"])}
    for name in sorted(set(named) - ids.keys()):
        raise InputError(f"There is no security group {name} in {vpc} ({account}).")
    return [ids[name] for name in named]


@plain_errors()
def groups(account: Account, label: Label) -> "list[SecurityGroupTypeDef]":
    pages = account.ec2.get_paginator("describe_security_groups").paginate(Filters=label.filters())
    return [group for page in pages for group in page["SecurityGroups"] if label.marks(group)]


@plain_errors()
def ensure_group(
    account: Account,
    vpc: str,
    values: Mapping[str, str],
    sources: Mapping[str, Sequence[str]],
) -> str:
    """The cluster's group: members reach each other, and `sources` reach SSH."""
    name = f"daskops-{values[tags.CLUSTER]}-{values[tags.ID]}"
    group: SecurityGroupTypeDef
    try:
        with plain_errors():
            created = account.ec2.create_security_group(
                GroupName=name,
                Description="SSH from the owner, and traffic within the cluster",
                VpcId=vpc,
                TagSpecifications=tags.at_creation(values, "security-group"),
            )
        group = {"GroupId": created["GroupId"], "IpPermissions": []}
    except AwsError as error:
        if error.code != "InvalidGroup.Duplicate":
            raise
        group = once_visible(partial(_named_group, account, name, vpc))
    open_to(account, group, sources)
    return group["GroupId"]


def open_to(
    account: Account,
    group: "SecurityGroupTypeDef",
    sources: Mapping[str, Sequence[str]],
    revoke: bool = True,
) -> None:
    """Make the SSH rules with these descriptions match. Other people's rules stay."""
    group_id, rules = group["GroupId"], group["IpPermissions"]
    present = {
        each["CidrIp"]: each.get("Description", "")
        for rule in rules
        if rule.get("FromPort") == 22
        for each in rule.get("IpRanges", [])
    }
    wanted = {cidr: description for description, cidrs in sources.items() for cidr in cidrs}
    missing = [_ssh_rule(cidr, wanted[cidr]) for cidr in wanted if cidr not in present]
    if not any(p["GroupId"] == group_id for r in rules for p in r.get("UserIdGroupPairs", [])):
        missing.append({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]})
    authorize = partial(account.ec2.authorize_security_group_ingress, GroupId=group_id)
    for rule in missing:
        with unless("InvalidPermission.Duplicate"):
            once_visible(partial(authorize, IpPermissions=[rule]), by_tag=True)
    for cidr, description in present.items():
        if revoke and description in sources and cidr not in wanted:
            with unless("InvalidPermission.NotFound"):
                account.ec2.revoke_security_group_ingress(
                    GroupId=group_id, IpPermissions=[_ssh_rule(cidr, description)]
                )


def _named_group(account: Account, name: str, vpc: str) -> "SecurityGroupTypeDef":
    found = account.ec2.describe_security_groups(
        Filters=[{"Name": "group-name", "Values": [name]}, {"Name": "vpc-id", "Values": [vpc]}]
    )["SecurityGroups"]
    if not found:
        raise AwsError("InvalidGroup.NotFound", f"EC2 does not list the security group {name}.")
    return found[0]


def _ssh_rule(cidr: str, description: str) -> "IpPermissionTypeDef":
    return {
        "IpProtocol": "tcp",
        "FromPort": 22,
        "ToPort": 22,
        "IpRanges": [{"CidrIp": cidr, "Description": description}],
    }
