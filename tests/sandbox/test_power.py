"""One cluster that is stopped, by hand and by itself. The tests run in order."""

import json
import time

import pexpect
import pytest
from support import scenarios
from support.cli import eventually, read_until
from support.scenarios import NODE, ids

from daskops.ec2 import access

pytestmark = [pytest.mark.filterwarnings("ignore:The client"), pytest.mark.timeout(600)]
SPEC = """\
name: power
environment: requirements.txt
workers:
  default: {count: 1, type: m6id.large}
  cheap: {count: 1, spot: true}
"""
IDLE = 20
KERNEL = """if True:
    import json, sys, urllib.request, jupyter_client, time
    token = open("/opt/daskops/node/record/jupyter-token").read().strip()
    url = f"http://127.0.0.1:8888/api/kernels?token={token}"
    name = json.load(urllib.request.urlopen(url, b""))["id"]
    kernel = jupyter_client.BlockingKernelClient()
    kernel.load_connection_file(f"/opt/daskops/node/run/jupyter/kernel-{name}.json")
    kernel.wait_for_ready(60)
    time.sleep(1)
    kernel.execute("import time; time.sleep(600)")
    time.sleep(1)
    print(url.replace("?", f"/{name}?"))
"""


@pytest.fixture(scope="module")
def first_up(shared_cli):
    shared_cli.write("requirements.txt", "dask")
    shared_cli.write("cluster.yaml", SPEC)
    return shared_cli("up", "--json")


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


@pytest.fixture
def head(first_up):
    return ids(first_up)["node-0"]


@pytest.fixture
def worker(first_up):
    return ids(first_up)["node-1"]


def watchdog(cloud, head):
    return json.loads(cloud.sh(head, "cat /run/daskops-watchdog/state.json"))


def busy_with(cloud, head, text):
    return eventually(lambda: [each for each in watchdog(cloud, head)["busy"] if text in each])


def test_stop_and_start_keep_the_disks_and_ask_about_spot_nodes(cli, cloud, first_up, head, worker):
    scratch = f"findmnt -no LABEL,FSTYPE --target {NODE}/scratch/; ls {NODE}/scratch/"
    assert "dask-scratch-space" in (mounted := cloud.sh(worker, scratch)) and "ext4" in mounted
    cloud.sh(worker, f"touch {NODE}/scratch/before")
    spot = ids(first_up)["node-2"]
    assert spot in cli("stop", code=2).err
    result, steps = cli.killed_at_each_step("stop", "--yes", "--json")
    assert {"before TerminateInstances", "after StopInstances"} <= set(steps)
    assert [cloud.state(each) for each in (head, worker)] == ["stopped"] * 2
    cloud.wait(spot, "terminated")
    assert "`daskops start` starts it" in cli("status", code=1).out

    assert "1 worker (m7i.xlarge, spot, group cheap)" in cli("start", code=2).err
    assert cloud.state(head) == "stopped"
    result, steps = cli.killed_at_each_step("start", "--yes", "--json")
    assert {"after StartInstances", "after RunInstances"} <= set(steps)
    assert result.column("workers") == [0, 1, 1] and len(cloud.instances("power")) == 3
    assert not set(result.column("address")) & set(first_up.column("address")[:2])
    # The spot node's address has passed to a machine with another host key.
    assert first_up.column("address")[2] in result.column("address")
    assert cloud.sh(worker, scratch) == mounted


def test_a_new_address_replaces_this_machines_rule_and_leaves_a_colleagues(cli, cloud):
    def group():
        ours = [{"Name": "tag:daskops:cluster", "Values": ["power"]}]
        return cloud.ec2.describe_security_groups(Filters=ours)["SecurityGroups"][0]

    def ranges():
        return {x["CidrIp"] for rule in group()["IpPermissions"] for x in rule["IpRanges"]}

    earlier = {
        f"daskops machine {(cli.home / 'machine-id').read_text()}": ["198.18.9.2/32"],
        "daskops machine of a colleague": ["198.18.9.1/32"],
    }
    access.open_to(cloud, group(), earlier)
    assert ranges() == {"198.18.9.1/32", "198.18.9.2/32"}
    cli("ssh", "--", "true")
    assert ranges() == {"198.18.9.1/32", "198.18.0.1/32"}


def test_each_kind_of_use_is_seen(cli, cloud, head, worker, monkeypatch):
    with scenarios.connected(cli, monkeypatch) as client:
        held = client.scatter(1)
        task = client.submit(time.sleep, 600)
        busy_with(cloud, head, "1 running task")
        assert "Stopping loses 1 unfinished task, 1 held result" in cli("stop", code=2).err
        task.cancel()
        del held
    kernel = cloud.sh(head, f"{NODE}/bin/activated python -c '{KERNEL}'")
    busy_with(cloud, head, "1 busy kernel")
    result = cli("status", "--json")
    assert "1 busy kernel" in result.json["notes"][-1]
    assert result.json["shutdown"]["holding"] == ["1 live kernel"]
    assert watchdog(cloud, head)["idle_left"] > 12.9 * 3600
    end = f"import urllib.request as u; u.urlopen(u.Request('{kernel}', method='DELETE'))"
    cloud.sh(head, f'python3 -c "{end}"')

    with pexpect.spawn(f"{cli.program} ssh 1", cwd=cli.folder, env=cli.variables) as shell:
        shell.expect(r"\$ ")
        eventually(lambda: not any("terminal" in b for b in watchdog(cloud, head)["busy"]))
        eventually(
            lambda: shell.sendline("") and "terminal on node-1" in str(watchdog(cloud, head))
        )


def test_a_busy_cluster_runs_on_and_an_idle_one_stops(cli, cloud, head, worker):
    cloud.sh(head, "su daskops -c 'echo {} > ~/results.ipynb'")
    cli.write("cluster.yaml", f"{SPEC}idle_timeout: {IDLE}s")
    job = (
        "nohup sh -c 'while :; do head -c 20M /dev/zero | md5sum; sleep .1; done' >/dev/null 2>&1 &"
    )
    cli("ssh", "1", "--", "sh", "-c", job)
    spot = ids(cli("provision", "--json"))["node-2"]
    time.sleep(IDLE + 10)
    assert "sh is using CPU on node-1" in cli("status").out

    cloud.sh(worker, "pkill -u admin -x sh")
    with cli.start("dashboard", "--no-browser") as tunnel:
        try:
            eventually(lambda: "Idle: it stops in" in cli("status").out)
            eventually(
                lambda: cli("status", code=None) and cloud.state(head) == "stopped", 3 * IDLE
            )
        finally:
            tunnel.kill()
    cloud.wait(worker, "stopped")
    cloud.wait(spot, "terminated")
    assert "has powered itself off" in cli("status", code=1).out

    cli("scale", "0", "--group", "cheap")
    assert cli("start", "--json").column("workers") == [0, 1]
    assert cloud.sh(head, "cat ~daskops/results.ipynb") == "{}"


def test_a_worker_that_has_lost_its_head_and_a_node_never_provisioned_power_off(
    cli, cloud, head, worker
):
    with cli.start("scale", "1", "--group", "cheap") as command:
        read_until(command, "node-2: booting")
        command.kill()
    (orphan,) = {each["InstanceId"] for each in cloud.instances("power")} - {head, worker}
    cloud.ec2.stop_instances(InstanceIds=[head])
    cloud.wait(worker, "stopped")
    cloud.wait(orphan, "terminated")


@pytest.mark.slow
def test_max_lifetime_stops_a_busy_cluster(cli, cloud, head, worker, monkeypatch):
    cli("scale", "0", "--group", "cheap")
    cli.write("cluster.yaml", f"{SPEC}idle_timeout: null")
    assert "(idle_timeout): off" in cli("up").out
    with scenarios.connected(cli, monkeypatch) as client:
        client.publish_dataset(long=client.submit(time.sleep, 600))
    cli.write("cluster.yaml", f"{SPEC}idle_timeout: null\nmax_lifetime: 45s")
    assert "it stops 45s after each start" in cli("provision").out
    assert cloud.state(head) == "running"
    cloud.wait(head, "stopped")
    cloud.wait(worker, "stopped")
    cli("destroy", "--yes")
