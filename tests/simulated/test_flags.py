"""The flags of dask-ec2's `up` that name things in the account."""

import pytest

from daskops.ec2 import account


@pytest.mark.parametrize("by", ["--security-group", "--security-group-id"])
def test_they_keep_their_meanings(world, by):
    subnet = world.ec2.describe_subnets()["Subnets"][2]["SubnetId"]
    group = world.ec2.create_security_group(GroupName="lab", Description="lab")["GroupId"]
    account.connect(None).client("iam").create_instance_profile(InstanceProfileName=f"lab{by}")
    flags = ["--subnet-id", subnet, "--iaminstance-name", f"lab{by}", "--username", "ana"]
    assert world.run("up", *flags, by, group if by.endswith("id") else "lab").code == 0
    launched = world.ec2.describe_instances()["Reservations"]
    for each in (instance for reservation in launched for instance in reservation["Instances"]):
        assert each["SubnetId"] == subnet
        assert each["IamInstanceProfile"]["Arn"].endswith(f"/lab{by}")
        assert [g["GroupId"] for g in each["NetworkInterfaces"][0]["Groups"]] == [group]
        assert world.given(each["InstanceId"])["ansible_user"] == "ana"
    assert len(world.instances()) == 3
