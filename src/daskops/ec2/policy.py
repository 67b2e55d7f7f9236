"""The IAM policy that daskops needs. The tests fail on any call that it does not allow."""

from typing import Any

from daskops.ec2 import tags

READ = """
    DescribeImages DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeInstances
    DescribeKeyPairs DescribeRegions DescribeSecurityGroups DescribeSnapshots
    DescribeSpotPriceHistory DescribeSubnets DescribeVolumes
"""
CREATE = "CreateImage CreateSecurityGroup ImportKeyPair RunInstances"
CHANGE = """
    AssociateIamInstanceProfile AuthorizeSecurityGroupIngress DeleteKeyPair DeleteSecurityGroup
    DeleteSnapshot DeleteVolume DeregisterImage RebootInstances RevokeSecurityGroupIngress
    StartInstances StopInstances TerminateInstances
"""
FOR_S3 = """
    AddRoleToInstanceProfile CreateInstanceProfile CreateRole DeleteInstanceProfile DeleteRole
    DeleteRolePolicy GetRolePolicy PutRolePolicy RemoveRoleFromInstanceProfile TagInstanceProfile
    TagRole
"""


def document(s3: bool = True) -> dict[str, Any]:
    own_roles = [f"arn:*:iam::*:{kind}/daskops/*" for kind in ("role", "instance-profile")]
    # A role that does not exist yet is named without its path.
    by_name = [f"arn:*:iam::*:{kind}/daskops-*" for kind in ("role", "instance-profile")]
    others = ["iam:GetInstanceProfile", "iam:ListRoles", "pricing:GetProducts"]
    others += ["servicequotas:GetServiceQuota", "sts:GetCallerIdentity"]
    statements = [
        _allow("Look", [*_of("ec2", READ), *others]),
        _allow("Create", _of("ec2", CREATE)),
        _allow(
            "TagAtCreation", ["ec2:CreateTags"], StringEquals={"ec2:CreateAction": CREATE.split()}
        ),
        _allow(
            "ChangeItsOwn", _of("ec2", CHANGE), Null={f"aws:ResourceTag/{tags.FORMAT}": "false"}
        ),
        _allow(
            "FirstSpotLaunch",
            ["iam:CreateServiceLinkedRole"],
            StringEquals={"iam:AWSServiceName": "spot.amazonaws.com"},
        ),
    ]
    if s3:
        to_ec2 = {"iam:PassedToService": "ec2.amazonaws.com"}
        statements += [
            _allow("RolesForS3", _of("iam", FOR_S3), [*own_roles, *by_name]),
            _allow("PassThoseRoles", ["iam:PassRole"], own_roles[:1], StringEquals=to_ec2),
        ]
    return {"Version": "2012-10-17", "Statement": statements}


def _of(service: str, names: str) -> list[str]:
    return [f"{service}:{name}" for name in names.split()]


def _allow(name: str, actions: list[str], on: list[str] | None = None, **condition: Any) -> Any:
    statement = {"Sid": name, "Effect": "Allow", "Action": actions, "Resource": on or "*"}
    return statement | ({"Condition": condition} if condition else {})
