"""Images, launches, the firewall and teardown, against plain moto."""

import base64
import copy
from pathlib import Path

import pytest
import yaml
from botocore.exceptions import ClientError
from support.mocked import cluster_of, launch, names, refuse

from daskops import InputError
from daskops.ec2 import access, account, discovery, hardware, images, teardown
from daskops.model.observer import Observer
from daskops.pipeline import doctor, record, reporting
from daskops.pipeline.cluster import opened
from daskops.spec.load import Request


@pytest.mark.parametrize(
    ("name", "instance_type", "image_id", "user"),
    [
        ("debian-13", "m7i.large", "ami-02", "admin"),
        ("debian-13", "m7g.large", "ami-04", "admin"),
        ("debian-12", "m7i.large", "ami-05", "admin"),
        ("ubuntu-24.04", "m7i.large", "ami-06", "ubuntu"),
        ("al2023", "m7i.large", "ami-07", "ec2-user"),
        ("ami-03", "m7i.large", "ami-03", None),
    ],
)
def test_an_image_is_its_publishers_newest_for_the_type(aws, name, instance_type, image_id, user):
    architecture = hardware.of(aws, [instance_type])[instance_type].architecture
    found = images.find(aws, name, architecture, aws.caller)
    assert (found.id, found.user) == (image_id, user)


@pytest.mark.parametrize(
    ("spec", "keys", "user"),
    [
        ({}, ["bootcmd"], "admin"),
        ({"image": "ami-03"}, ["bootcmd", "user"], "ec2-user"),
        ({"idle_timeout": "never"}, [], "admin"),
    ],
)
def test_user_data_holds_at_most_a_timer_and_a_login_name(aws, spec, keys, user):
    for node in launch(**spec)[0].nodes:
        reply = aws.ec2.describe_instance_attribute(InstanceId=node.id, Attribute="userData")
        sent = yaml.safe_load(base64.b64decode(reply.get("UserData", {}).get("Value", ""))) or {}
        assert (list(sent), node.user) == (keys, user)
        assert all("--on-active=3600" in command for command in sent.get("bootcmd", []))


def test_an_image_of_another_architecture_is_refused(aws):
    with pytest.raises(InputError, match="is for arm64, and the instance type is x86_64"):
        launch(image="ami-04")


def test_no_default_vpc_is_refused(aws):
    for subnet in aws.ec2.describe_subnets()["Subnets"]:
        aws.ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    with pytest.raises(InputError, match="no default VPC"):
        launch()


def test_growing_numbers_on_and_a_rerun_launches_nothing(aws):
    launch()
    cluster, _ = launch(workers={"default": {"count": 3}, "big": {"count": 1}})
    assert [(node.name, node.group) for node in launch()[0].nodes][2:] == [
        ("node-2", "default"),
        ("node-3", "default"),
        ("node-4", "big"),
    ]
    assert len(names(cluster)) == 5


def test_workers_that_aws_refuses_get_rows_with_its_reason(aws):
    refuse(aws, "RunInstances", "VcpuLimitExceeded", lambda p: p["InstanceType"] == "m7i.xlarge")
    cluster, refusals = launch()
    report = reporting.finish(cluster, reporting.rows(cluster), None, refusals)
    assert [row.status for row in report.rows][1:] == ["not-launched"] * 2
    assert "VcpuLimitExceeded" in report.rows[2].error.message and report.exit_code == 1


def test_no_workers_are_launched_without_a_head(aws):
    refuse(aws, "RunInstances", "VcpuLimitExceeded", lambda p: p["InstanceType"] == "m7i.large")
    cluster, refusals = launch()
    assert names(cluster) == [] and refusals.keys() == {None, "default"}


def test_a_lagging_listing_neither_hides_nor_doubles_a_launch(aws, monkeypatch):
    with monkeypatch.context() as lagging:
        lagging.setattr(discovery, "instances", lambda *arguments: [])
        launch()
        assert [node.state for node in launch()[0].nodes] == ["pending"] * 3
    assert names(cluster_of()) == ["node-0", "node-1", "node-2"]


def test_a_launch_that_was_cut_off_is_replayed_with_its_own_token(aws):
    calls = []

    def cut_off_once(params, **_):
        calls.append(copy.deepcopy(params))
        if len(calls) == 1:
            raise KeyboardInterrupt

    aws.ec2.meta.events.register("provide-client-params.ec2.RunInstances", cut_off_once)
    with pytest.raises(KeyboardInterrupt):
        launch()
    cluster, _ = launch()
    assert calls[0] == calls[1] and calls[2]["ClientToken"] != calls[0]["ClientToken"]
    assert names(cluster) == ["node-0", "node-1", "node-2"]


def test_a_new_address_replaces_this_machines_rule_and_leaves_a_colleagues(aws):
    cluster, _ = launch()

    def admit(machine, cidr):
        (group,) = access.groups(aws, cluster.fleet.label)
        access.open_to(aws, group, {f"daskops machine {machine}": [cidr]})
        (group,) = access.groups(aws, cluster.fleet.label)
        return {x["CidrIp"] for rule in group["IpPermissions"] for x in rule["IpRanges"]}

    admit("mine", "192.0.2.1/32")
    admit("theirs", "192.0.2.2/32")
    assert admit("mine", "192.0.2.3/32") == {"203.0.113.7/32", "192.0.2.2/32", "192.0.2.3/32"}


def test_destroy_spares_similar_names_and_other_owners_and_names_what_it_cannot_delete(aws):
    cluster, _ = launch(name="lab")
    others = [launch(name="lab2")[0], launch(name="lab", owner="colleague")[0]]
    protected = cluster.nodes[1].id
    refuse(
        aws, "TerminateInstances", "OperationNotPermitted", lambda p: protected in p["InstanceIds"]
    )
    left = teardown.Teardown(aws, cluster.fleet.label, set()).run(10)
    assert list(left) == [protected] and "OperationNotPermitted" in left[protected]
    assert names(cluster) == ["node-1"]
    assert [len(names(each)) for each in others] == [3, 3]


def test_only_an_applied_spec_withdraws_a_range(aws, monkeypatch):
    monkeypatch.setattr(access, "caller_address", lambda: "192.0.2.1/32")
    launch(network={})

    def ranges_after(allow_from, applying, **options):
        request = Request(Path("cluster.yaml"), None, {"network": {"allow_from": allow_from}})
        with opened(request, Observer(), applying=applying) as cluster:
            cluster.admit_caller(**options)
            (group,) = access.groups(aws, cluster.fleet.label)
        return {x["CidrIp"] for rule in group["IpPermissions"] for x in rule["IpRanges"]}

    assert ranges_after(["192.0.2.9"], applying=False) == {"192.0.2.1/32"}
    assert ranges_after(["192.0.2.9"], applying=True) == {"192.0.2.1/32", "192.0.2.9/32"}
    assert ranges_after([], applying=True) == {"192.0.2.1/32", "192.0.2.9/32"}
    assert ranges_after(["192.0.2.9"], applying=True, withdraw=True) == {"192.0.2.9/32"}


def test_a_jump_host_needs_its_range_before_anything_is_launched(aws):
    with pytest.raises(InputError, match=r"network\.allow_from"):
        launch(network={}, ssh={"jump": "me@bastion.invalid"})
    assert names(cluster_of()) == []


@pytest.mark.parametrize(
    ("arn", "owner"),
    [
        ("arn:aws:iam::1:user/science/ana", "ana"),
        ("arn:aws:sts::1:assumed-role/AWSReservedSSO_Admin_ab12/ana@lab.org", "ana@lab.org"),
        ("arn:aws:sts::1:assumed-role/Research/botocore-session-17", "Research"),
        ("arn:aws:iam::1:root", "root"),
    ],
)
def test_the_owner_is_the_same_in_every_session(arn, owner):
    assert account.owner_of(arn) == owner


def test_doctor_names_the_permissions_that_are_missing(aws):
    refuse(aws, "RunInstances", "UnauthorizedOperation")
    request = Request(Path("cluster.yaml"), None, {"network": {"allow_from": ["203.0.113.7"]}})
    (check,) = [each for each in doctor.examine(request) if each.status == "failed"]
    assert "not allowed: ec2:RunInstances." in check.message


def test_a_profile_that_iam_has_only_just_made_is_waited_for(aws):
    refusals = iter(["Value (x) is invalid. Invalid IAM Instance Profile name"])

    def hook(**_):
        for message in refusals:
            error = {"Code": "InvalidParameterValue", "Message": message}
            raise ClientError({"Error": error}, "RunInstances")

    aws.ec2.meta.events.register("provide-client-params.ec2.RunInstances", hook)
    assert launch()[1] == {}


def test_a_name_that_is_both_on_this_machine_and_on_ec2_must_be_told_apart(aws):
    launch(name="twin")
    record.commit(cluster_of(name="twin", local=True))
    with pytest.raises(InputError, match="--local or --no-local"):
        cluster_of(name="twin")
    assert len(cluster_of(name="twin", local=False).nodes) == 3
