"""Things going wrong between `up` and a cluster that computes."""

import json
import shutil

import pytest
from support.cli import SAMPLES, eventually, read_until
from support.scenarios import NODE, SPEC


def test_workers_that_exit_at_start_fail_up_with_their_own_error(cli, cloud, slow):
    cli.write("requirements.txt", "dask")
    spec = f"name: broken\n{SPEC}" + "workers: {default: {count: 3, options: {%s}}}"
    cli.write("cluster.yaml", spec % "rmm_managed_memory: true")
    result = cli("up", code=1)
    assert "0 of 3 workers registered" in result.out
    (cause,) = [
        line for line in result.out.splitlines() if line.startswith("node-1, node-2, node-3")
    ]
    assert "exits as it starts" in cause and "--rmm-managed-memory" in cause
    assert "  | Usage: dask worker" in result.out
    if slow:
        other_causes(cli, cloud, spec)

    role = {"Key": "daskops:role", "Value": "head"}
    (head,) = (each["InstanceId"] for each in cloud.instances("broken") if role in each["Tags"])
    cloud.sh(head, f"rm -r {NODE}/programs; touch {NODE}/programs")
    result = cli("provision", "--json", code=1)
    assert result.rows["node-0"]["tasks"]["failed"] == 1
    assert "Not a directory" in result.rows["node-0"]["error"]["message"]
    assert all("node-0" in error["message"] for error in result.column("error")[1:])
    cli("destroy", "-y")


def other_causes(cli, cloud, spec):
    cli.write("cluster.yaml", spec % "preload: no_such_module")
    errors = cli("provision", "--json", code=1).column("error")[1:]
    assert all("No module named 'no_such_module'" in error["message"] for error in errors)

    cli.write("cluster.yaml", spec % "")
    ids = cli("up", "--json").column("instance_id")

    # node-3 still reaches the head, and no other worker.
    others = [cloud.describe(each)["PrivateIpAddress"] for each in ids[1:3]]
    cloud_ns = f"ip netns exec daskops-sandbox-{ids[3]} ip route"
    for address in others:
        cli.run([*cloud_ns.split(), "add", "blackhole", address])
    result = cli("status", "--json", code=3)
    assert result.column("status") == ["ready", "ready", "ready", "failed"]
    assert result.rows["node-3"]["workers"] == 1


def test_a_cluster_whose_launcher_was_killed_and_whose_state_is_lost_can_be_destroyed(cli, cloud):
    (bystander,) = cloud.machines(
        1,
        cli.folder / "key",
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "lost"}]}
        ],
    )
    before = cloud.everything()
    with cli.start("up", "--name", "lost") as command:
        read_until(command, "Launching the head")
        eventually(lambda: cloud.instances("lost"))
        command.kill()
    shutil.rmtree(cli.home)
    (cli.folder / "cluster.yaml").unlink()

    assert "lost" in [each["name"] for each in cli("list", "--json").json["clusters"]]
    assert "does not have the SSH key" in cli("up", "--name", "lost", code=1).err
    assert "could NOT be saved" in cli("destroy", "--name", "lost", code=2).err
    cli("destroy", "--name", "lost", "--yes")
    assert cloud.everything() == before
    assert cloud.describe(bystander["InstanceId"])["State"]["Name"] == "running"


@pytest.mark.slow
def test_up_finishes_what_a_killed_up_began(cli, cloud):
    cli.write("requirements.txt", "dask")
    cli.write("cluster.yaml", f"name: resumed\n{SPEC}")
    for moment in ("Launching 1 worker", "node-0: role conda"):
        with cli.start("up", "--name", "resumed", "--workers", "1") as command:
            read_until(command, moment)
            command.kill()
    assert cli("up", "--json").column("status") == ["ready", "ready"]
    assert len(cloud.instances("resumed")) == 2
    cli("destroy", "-y")


def test_a_region_given_as_a_flag_holds_for_later_commands(cli, cloud):
    cli.write("cluster.yaml", "name: abroad\nworkers: 0")
    with cli.start("up", "--region", "eu-west-1") as command:
        read_until(command, "node-0: booting")
        command.kill()
    assert "Launch" not in cli("up", "--dry-run").out
    assert "region eu-west-1" in cli("destroy", "-y").err


NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
NO_REGION = {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}


@pytest.mark.parametrize(
    ("spec", "env", "message"),
    [
        ("wokers: 2", {}, "cluster.yaml, line 1: wokers: unknown key. Did you mean workers?"),
        (
            "head: {type: m7i.lage}",
            {},
            "no instance type m7i.lage in us-east-1. Did you mean m7i.large?",
        ),
        ("", NO_KEYS, "No AWS credentials"),
        ("", NO_REGION, "No AWS region"),
        ("image: debain-13", {}, "Did you mean debian-13?"),
        ("image: ami-0123456789abcdef0", {}, "There is no image ami-0123456789abcdef0"),
        ("volume: {size: 8}", {}, "needs 15 GB"),
        ("network: {subnet: subnet-0abc}", {}, "There is no subnet subnet-0abc"),
        ("ssh: {key: nowhere}", {}, "nowhere does not exist"),
        ("", {"DASKOPS_ADDRESS_URL": "http://127.0.0.1:9"}, "allow_from"),
        (f"environment: {SAMPLES}/environments/conflict.yml", {}, "numpy <1.10"),
    ],
)
def test_bad_input_gets_one_message_and_creates_nothing(cli, cloud, spec, env, message):
    before = cloud.everything()
    cli.write("cluster.yaml", spec)
    cli.env |= env
    result = cli("up", "--json", code=2)
    assert message in result.json["error"] and result.json["ok"] is False
    assert result.err.count("Error:") == 1
    assert cloud.everything() == before
    assert not list(cli.home.glob("clusters/*"))


def test_a_dry_run_and_a_provision_without_consent_create_nothing(cli, cloud):
    before = cloud.everything()
    plan = cli("up", "--dry-run", "--workers", "3", "--json").json
    assert [row["status"] for row in plan["nodes"]] == ["pending"] * 4
    assert "Launch 3 workers (m7i.xlarge, group default)" in json.dumps(plan)
    assert "Launch 2 workers" in cli("provision", code=2).err
    assert cloud.everything() == before
    assert not (cli.folder / "cluster.yaml").exists()
