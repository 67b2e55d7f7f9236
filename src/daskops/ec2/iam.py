"""The role that lets a cluster's nodes use the buckets of its `s3:`, and nothing else."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from daskops.ec2.account import FIRST_CALL, Account, AwsError, once_visible, plain_errors, unless
from daskops.ec2.tags import Label
from daskops.model.errors import InputError
from daskops.spec.schema import S3, Spec

POLICY = "s3"
READ = ["s3:GetObject", "s3:GetObjectVersion"]
WRITE = [
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:AbortMultipartUpload",
    "s3:ListMultipartUploadParts",
]


def profile_of(spec: Spec, cluster_id: str) -> dict[str, str] | None:
    """The nodes' instance profile, as EC2's calls name it."""
    name = _name(cluster_id) if spec.buckets else spec.instance_profile
    return {"Arn" if name.startswith("arn:") else "Name": name} if name else None


def is_same(profile: dict[str, str], arn: str) -> bool:
    return arn.rpartition("/")[2] == next(iter(profile.values())).rpartition("/")[2]


def document(partition: str, buckets: S3) -> dict[str, Any]:
    def allow(actions: list[str], names: set[str]) -> dict[str, Any]:
        resources = sorted(f"arn:{partition}:s3:::{name}" for name in names)
        return {"Effect": "Allow", "Action": actions, "Resource": resources}

    every = {*buckets.read, *buckets.write}
    statements = [
        allow(
            ["s3:ListBucket", "s3:GetBucketLocation"], {each.partition("/")[0] for each in every}
        ),
        allow(READ, {f"{each}/*" for each in every}),
        allow(WRITE, {f"{each}/*" for each in buckets.write}),
    ]
    return {"Version": "2012-10-17", "Statement": [s for s in statements if s["Resource"]]}


def check_own(account: Account, profile: str) -> None:
    """Refuse a profile that does not exist, which EC2 could not tell from one that is new."""
    try:
        with plain_errors():
            account.client("iam").get_instance_profile(
                InstanceProfileName=profile.rpartition("/")[2]
            )
    except AwsError as error:
        if error.code == "NoSuchEntity":
            raise InputError(f"There is no instance profile {profile} in {account}.") from None


@plain_errors()
def grant(account: Account, label: Label, cluster_id: str, buckets: S3) -> None:
    """The policy is written last, so finding it means that the rest is there."""
    iam, name = account.client("iam"), _name(cluster_id)
    wanted = document(account.partition, buckets)
    with unless("NoSuchEntity"):
        if iam.get_role_policy(RoleName=name, PolicyName=POLICY)["PolicyDocument"] == wanted:
            return
    # IAM allows fewer characters in a tag than EC2 does, so it gets daskops's own alone.
    own = label.values(cluster_id, {})
    marks = {
        "Path": _path(account, label),
        "Tags": [{"Key": k, "Value": v} for k, v in own.items()],
    }
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "ec2.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    with unless("EntityAlreadyExists"):
        policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy, **marks)
    with unless("EntityAlreadyExists"):
        iam.create_instance_profile(InstanceProfileName=name, **marks)
    with unless("LimitExceeded"):  # it has its one role
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
    iam.put_role_policy(RoleName=name, PolicyName=POLICY, PolicyDocument=json.dumps(wanted))


def withdraw(account: Account, cluster_id: str) -> None:
    with unless("NoSuchEntity"):
        account.client("iam").delete_role_policy(RoleName=_name(cluster_id), PolicyName=POLICY)


def attach(account: Account, profile: Any, instance_ids: Sequence[str]) -> None:
    """For nodes that were launched before the spec had a profile."""
    associate = partial(account.ec2.associate_iam_instance_profile, IamInstanceProfile=profile)
    for instance_id in instance_ids:
        with unless("IncorrectState"):  # it has one, which the listing does not show yet
            once_visible(partial(associate, InstanceId=instance_id))


@plain_errors()
def roles(account: Account, label: Label) -> list[str]:
    paginator = account.client("iam", FIRST_CALL).get_paginator("list_roles")
    pages = paginator.paginate(PathPrefix=_path(account, label))
    return [role["RoleName"] for page in pages for role in page["Roles"]]


def delete(account: Account, name: str) -> None:
    """The role goes last, since the rest is found by it."""
    iam = account.client("iam")
    for step in (
        partial(iam.delete_role_policy, RoleName=name, PolicyName=POLICY),
        partial(iam.remove_role_from_instance_profile, InstanceProfileName=name, RoleName=name),
        partial(iam.delete_instance_profile, InstanceProfileName=name),
        partial(iam.delete_role, RoleName=name),
    ):
        with unless("NoSuchEntity"):
            step()


def _name(cluster_id: str) -> str:
    return f"daskops-{cluster_id}"


def _path(account: Account, label: Label) -> str:
    """IAM cannot list by tag, and is not regional."""
    digest = hashlib.sha256(f"{account.region} {label.owner} {label.name}".encode()).hexdigest()
    return f"/daskops/{digest[:16]}/"
