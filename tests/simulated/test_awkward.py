"""Particular ways in which EC2 is awkward."""

import pytest
from botocore.exceptions import ClientError

from daskops import DaskopsError
from daskops.ec2 import access, account
from daskops.ec2.tags import Label
from daskops.sandbox import images
from daskops.sandbox.machine import machines

ONE = {"ImageId": images.DEFAULT.ami_id, "MinCount": 1, "MaxCount": 1}


def tagged(**tags):
    pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
    return {"TagSpecifications": [{"ResourceType": "instance", "Tags": pairs}]}


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"UserData": "x" * 16385}, "InvalidParameterValue"),
        (tagged(**{str(n): "" for n in range(51)}), "TagLimitExceeded"),
        (tagged(**{"k" * 129: ""}), "InvalidParameterValue"),
        (tagged(**{"aws:mine": ""}), "InvalidParameterValue"),
        (tagged(key="v" * 257), "InvalidParameterValue"),
        ({"ClientToken": "used", "MaxCount": 2}, "IdempotentParameterMismatch"),
        ({"MinCount": 3, "MaxCount": 3}, "InsufficientInstanceCapacity"),
    ],
)
def test_the_sandbox_refuses_what_ec2_refuses(world, more, code):
    world.ec2.run_instances(**ONE, ClientToken="used", UserData="x" * 16384)
    world.faults.capacity(left=2)
    with pytest.raises(ClientError, match=code):
        world.ec2.run_instances(**ONE | more)
    assert len(machines) == 1


def test_the_sandbox_has_empty_pages_pending_states_and_dependencies(world):
    group = world.ec2.create_security_group(GroupName="g", Description="g")["GroupId"]
    (made,) = world.ec2.run_instances(**ONE, SecurityGroupIds=[group], **tagged(a="b"))["Instances"]
    assert made["State"]["Name"] == "pending"
    pages = world.ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "tag:a", "Values": ["b"]}], MaxResults=5
    )
    assert [len(page["Reservations"]) for page in pages] == [0, 1]
    with pytest.raises(ClientError, match="DependencyViolation"):
        world.ec2.delete_security_group(GroupId=group)


def test_the_largest_spec_is_within_ec2s_limits(world):
    workers = {"g" * 32: {"count": 1, "spot": True}}
    world.spec(name="n" * 63, workers=workers, tags={f"{n:127}": "v" * 256 for n in range(40)})
    assert world.run("up").code == 0


@pytest.mark.parametrize(
    "call",
    [
        {"InstanceIds": []},
        {"InstanceIds": [""]},
        {"Filters": [{"Name": "tag:daskops:cluster", "Values": []}]},
        {"Filters": [{"Name": "tag:daskops:cluster", "Values": ["la?"]}]},
        {"Filters": [{"Name": "instance-id", "Values": ["*"]}]},
    ],
)
def test_an_empty_list_or_a_wildcard_never_reaches_ec2(world, call):
    with pytest.raises(DaskopsError, match="too wide"):
        account.connect(None).ec2.describe_instances(**call)
    assert world.run("destroy", "--name", "l*").code == 2
    assert world.calls == []


@pytest.mark.parametrize("then", ["up", "destroy"])
def test_a_launch_whose_every_reply_is_lost_is_neither_doubled_nor_forgotten(world, then):
    empty = world.everything()
    group = world.ec2.create_security_group(GroupName="own", Description="own")["GroupId"]
    world.spec(workers=0, network={"security_groups": [group]})
    world.faults.listing_lag(200)
    world.faults.lost_reply(6)
    world.at_step["before RunInstances"] = lambda: world.at_step.update(
        {"after RunInstances": lambda: world.faults.throttling(6)}
    )
    failed = world.run("up")
    assert failed.code == 1 and "A launch of 1 may have gone through" in failed.said
    assert world.run(then).code == 0
    assert len(machines) == 1
    assert len(world.instances()) == (then == "up")
    assert then == "up" or world.everything().keys() == {*empty, group}


def test_destroy_outlasts_an_instance_that_drops_out_of_the_listing(world):
    group = world.ec2.create_security_group(GroupName="own", Description="own")["GroupId"]
    world.spec(workers=0, network={"security_groups": [group]})
    world.run("up")
    listed_at = world.faults._faults.listed_at
    world.at_step["before TerminateInstances"] = lambda: listed_at.update(
        dict.fromkeys(listed_at, world.clock.now + 30)
    )
    assert world.run("destroy").code == 0
    assert world.instances() == []


def test_destroy_outlasts_throttling(world):
    empty = world.everything()
    world.run("up")
    world.at_step["after TerminateInstances"] = lambda: world.faults.throttling(30)
    assert world.run("destroy").code == 0 and world.everything() == empty


def test_an_instance_that_dies_while_pending_is_one_row_with_ec2s_reason(world):
    world.run("up")
    world.faults.dies_pending(1)
    result = world.run("scale", 4)
    assert (result.code, sorted(result.column("status"))) == (3, ["failed", *["ready"] * 4])
    assert "VolumeLimitExceeded" in str(result.column("error"))
    assert world.run("repair").column("status") == ["ready"] * 5


def test_credentials_that_expire_at_any_call_are_named_and_lose_nothing(new_world):
    for good_calls in range(0, 100, 2):
        with new_world() as world:
            world.spec(workers=1)
            world.faults.expired_credentials(good_calls)
            if (result := world.run("up")).code == 0:
                break
            assert "aws sso login" in str(result.report), good_calls
            assert not world.instances() or "daskops destroy" in result.said
            world.faults.clear()
            assert world.run("up").code == 0 and len(machines) == 2
    assert good_calls > 10


@pytest.mark.slow
def test_a_thousand_instances_take_few_calls(world):
    world.spec(workers=999)
    for command in (["up", "--no-provision"], ["list"], ["destroy"]):
        world.calls.clear()
        assert world.run(*command).code == 0
        assert len([each for each in world.calls if each != "DescribeInstances"]) < 50
        assert len(world.instances()) == (0 if command == ["destroy"] else 1000)


def test_adding_or_removing_a_node_asks_no_more_of_a_larger_cluster(new_world):
    def work(size):
        with new_world() as world:
            world.spec(workers=size)
            world.run("up")
            for command in (["scale", size + 1], ["remove", size + 1]):
                world.calls.clear()
                world.logins.clear()
                assert world.run(*command).code == 0
                acts = [each for each in world.calls if each != "DescribeInstances"]
                yield acts, len(set(world.logins)), world.last_steps

    assert list(work(2)) == list(work(19))


def test_a_failed_image_leaves_no_builder(world):
    empty = world.everything()

    def spoil():
        machines[
            world.ec2.describe_instances()["Reservations"][0]["Instances"][0]["InstanceId"]
        ].container.capture = lambda image: 1 / 0

    world.at_step["before CreateImage"] = spoil
    result = world.run("bake", "mine")
    assert result.code == 1 and "is failed" in result.report["error"]
    assert world.everything() == empty


def test_an_image_whose_reply_is_lost_is_neither_doubled_nor_forgotten(world):
    empty, tries = world.everything(), []

    def lose(response, **_):
        """botocore tries again, and EC2 then refuses the name."""
        tries.append(response[1])
        return None if tries[1:] else 0

    account.connect(None).ec2.meta.events.register_first("needs-retry.ec2.CreateImage", lose)
    assert world.run("bake", "mine").report["image_id"] == tries[0]["ImageId"]
    assert tries[1]["Error"]["Code"] == "InvalidAMIName.Duplicate"
    assert sorted(name[:3] for name in world.everything().keys() - empty.keys()) == ["ami", "sna"]


def test_a_disk_that_was_attached_to_the_builder_is_not_imaged(world):
    asked = []

    def attach():
        (builder,) = machines.values()
        volume = world.ec2.create_volume(
            Size=1, AvailabilityZone=builder.instance.availability_zone
        )
        device = {"VolumeId": volume["VolumeId"], "Device": "/dev/sdf"}
        world.ec2.attach_volume(InstanceId=builder.instance.id, **device)

    world.at_step["before bake.yml"] = attach
    events = account.connect(None).ec2.meta.events
    events.register(
        "provide-client-params.ec2.CreateImage", lambda params, **_: asked.append(params)
    )
    assert world.run("bake", "mine").code == 0
    assert asked[0]["BlockDeviceMappings"] == [{"DeviceName": "/dev/sdf", "NoDevice": ""}]


@pytest.mark.parametrize("reply", ["", "<html>Sign in</html>", "0.0.0.0/0", "::1", None])
def test_a_failed_look_up_of_this_machines_address_never_widens_the_firewall(
    world, monkeypatch, reply
):
    def ranges():
        groups = access.groups(account.connect(None), Label("lab", "moto"))
        return [x["CidrIp"] for g in groups for r in g["IpPermissions"] for x in r["IpRanges"]]

    def look_up_gives(text):
        page = world.folder / "address"
        page.unlink() if text is None else page.write_text(text)
        monkeypatch.setenv("DASKOPS_ADDRESS_URL", page.as_uri())

    world.spec(network={}, workers=0)
    look_up_gives("")
    look_up_gives(reply)
    assert world.run("up").code == 2 and ranges() == []
    look_up_gives("203.0.113.7\n")
    assert world.run("up").code == 0
    look_up_gives(reply)
    assert "The firewall stays as it is" in world.run("up").said
    assert ranges() == ["203.0.113.7/32"]
