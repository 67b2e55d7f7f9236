"""One cluster on a bad day. The tests run in order."""

import json
import signal
import socket

import pytest
from support import scenarios
from support.cli import Cli, eventually, interrupted, read_until
from support.scenarios import NODE, ids

from daskops.sandbox import network

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def first_up(shared_cli, cloud):
    cloud.fault("cut-download", "--times", 2, "--count", 2)
    cloud.fault("lost-reply", "--count", 2)
    cloud.fault("throttling", 3)
    return scenarios.small_cluster(shared_cli, "unlucky", "workers: 1")


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


def test_throttling_lost_replies_and_cut_downloads_cost_only_time(cli, cloud, first_up):
    assert first_up.column("status") == ["ready"] * 2 and len(cloud.instances("unlucky")) == 2
    for each in first_up.column("instance_id"):
        inside = ["ip", "netns", "exec", network.namespace(each).name]
        assert "packets 2 " in cli.run([*inside, "nft", "list", "table", "ip", "cuts"]).out


def test_a_full_disk_and_a_death_while_pending_are_rows_and_harm_no_other_node(cli, cloud):
    cloud.fault("dies-pending")
    cloud.fault("full-disk", 20, "--count", 2)
    result = cli("scale", "3", "--json", code=3)
    assert result.column("status") == ["ready", "ready", "failed", "failed"]
    assert "VolumeLimitExceeded" in result.rows["node-2"]["error"]["message"]
    assert "No space left on device" in result.rows["node-3"]["error"]["message"]
    cloud.fault("clear")


def test_credentials_that_expire_mid_run_are_named(cli, cloud):
    cloud.fault("listing-lag", 600)  # so that the command has to keep asking
    with cli.start("scale", "3") as command:
        read_until(command, "node-4: booting")
        cloud.fault("expired-credentials")
        out, err = command.communicate()
    cloud.fault("clear")
    assert command.returncode == 3 and "aws sso login" in out, out + err
    assert "4 instances still running" in out


def test_a_held_dpkg_lock_is_no_obstacle(cli, cloud):
    """The node that the last test left unprovisioned now joins."""
    new = max(cloud.instances("unlucky"), key=lambda each: each["LaunchTime"])["InstanceId"]
    cloud.booted(new)
    hold = "fcntl.lockf(f := open('/var/lib/dpkg/lock-frontend', 'w'), 2); time.sleep(999)"
    cloud.sh(new, f'systemd-run python3 -c "import fcntl, time; {hold}"')
    assert cli("scale", "3", "--json").column("status") == ["ready"] * 4
    assert "Could not get lock" in cloud.sh(new, "apt-get check 2>&1", check=False)
    assert len(cloud.instances("unlucky")) == 4


def test_a_node_that_is_cut_off_from_the_others_is_named(cli, cloud):
    cloud.fault("partition", ids(cli("status", "--json"))["node-3"])
    assert cli("status", "--json", code=3).column("status") == ["ready", "ready", "failed", "ready"]
    cloud.fault("clear")
    eventually(lambda: cli("status", code=None).code == 0, 120)


def test_a_node_that_freezes_mid_task_is_given_up_on_and_holds_up_no_other(cli, cloud):
    frozen = ids(cli("status", "--json"))["node-1"]
    with cli.start("provision", "--force", "--timeout", "60", "--json") as command:
        read_until(command, "node-1: role system")
        cloud.fault("freeze", frozen)
        out, err = command.communicate()
    cloud.fault("clear")
    rows = json.loads(out)["nodes"]
    assert command.returncode == 3
    assert [row["status"] == "ready" for row in rows] == [True, False, True, True], err
    assert rows[1]["error"]["step"].partition(" :")[0] in (
        "system",
        "cluster",
        "watchdog",
        "supervisor",
        "conda",
    )
    cli("scale", "1", "--yes")
    eventually(lambda: cli("status", code=None).code == 0, 120)


def test_commands_take_turns_on_one_machine_and_between_two(cli, cloud, tmp_path):
    (key,) = cli.home.glob("clusters/*/ssh-key")
    other = Cli(tmp_path, cli.env)
    other.write("cluster.yaml", f"name: unlucky\nssh: {{key: '{key}'}}")
    cloud.fault("late-boot", 10)
    with cli.start("scale", "2") as first:
        read_until(first, "Launching 1 worker")
        first.send_signal(signal.SIGSTOP)
        with cli.start("scale", "2") as here, other.start("scale", "2") as there:
            try:
                read_until(here, "Waiting for another daskops command")
                read_until(there, "Waiting for a daskops command from another machine")
            finally:
                first.send_signal(signal.SIGCONT)
            said = [each.communicate()[1] for each in (first, here, there)]
    assert [each.returncode for each in (first, here, there)] == [0, 0, 0], said
    assert not any("Launching" in each for each in said)
    assert len(cloud.instances("unlucky")) == 3


def test_ctrl_c_ends_a_command_that_waits_on_a_node(cli, cloud):
    head, worker, _ = ids(cli("status", "--json")).values()
    cli.write("hang.yml", "- {hosts: all, gather_facts: false, tasks: [raw: sleep 777]}")
    with cli.start("playbook", "hang.yml") as command:
        eventually(lambda: cloud.sh(worker, "pgrep -x sleep", check=False))
        assert "3 instances still running" in interrupted(command)

    cloud.sh(head, f"pkill -STOP -g $({NODE}/bin/supervisorctl pid scheduler)")
    with cli.start("status") as command:
        read_until(command, "checking that it computes")
        assert "3 instances still running" in interrupted(command, signal.SIGTERM)
    cloud.sh(head, "pkill -CONT -u daskops")


def test_ctrl_c_ends_a_command_that_waits_in_a_thread_or_a_solver(cli, cloud, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for spec, env in (
            ("", {"DASKOPS_ADDRESS_URL": url}),
            (f"packages: {{conda_mirror: '{url}', pypi_index: '{url}'}}", {}),
        ):
            other = Cli(tmp_path, cli.env | env)
            other.write("cluster.yaml", f"name: stalled\n{spec}")
            with other.start("up") as command, silent.accept()[0]:
                assert "billed" not in interrupted(command)
    assert cloud.instances("stalled") == []


def test_a_scheduler_that_dies_after_three_seconds_is_not_ready(cli):
    cli("scale", "0", "--yes")
    preload = "import os, threading\nthreading.Timer(3, os._exit, [1]).start()"
    settings = json.dumps({"distributed.scheduler.preload": [preload]})
    cli.write("cluster.yaml", f"name: unlucky\n{scenarios.SPEC}workers: 0\ndask: {settings}")
    (row,) = cli("up", "--yes", "--json", code=1).json["nodes"]
    assert (row["status"], row["error"]["step"]) == ("failed", "scheduler")


def test_destroy_of_the_wrong_region_account_or_name_never_succeeds(cli, cloud):
    before = cloud.everything()
    elsewhere = Cli(cli.folder, cli.env | {"AWS_ACCESS_KEY_ID": "1" * 12})
    for who, flags, hint in (
        (cli, ["--region", "eu-west-1"], "region us-east-1."),
        (elsewhere, [], f"set one up in account {cloud.account}"),
        (cli, ["--name", "unluck"], "no cluster named unluck of"),
        (cli, ["--name", "Unlucky"], "no cluster named Unlucky of"),
        (cli, ["--owner", "someone"], "pass --owner"),
    ):
        result = who("destroy", "--yes", "--json", *flags, code=1)
        assert hint in result.json["error"] and not result.json["ok"]
    assert cloud.everything() == before
    cli("destroy", "--yes")
