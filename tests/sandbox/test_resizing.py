"""One cluster that grows and shrinks. The tests run in order."""

import time

import pytest
from support import scenarios
from support.cli import Cli, eventually
from support.scenarios import ids, not_ready

GROUPS = """\
workers:
  default: {count: 2, nthreads: 2}
  cheap: {count: 0, spot: true, max_price: 0.25, nthreads: 2, resources: {cheap: 2}}
"""
pytestmark = [pytest.mark.filterwarnings("ignore:The client"), pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def cli(shared_cli):
    scenarios.small_cluster(shared_cli, "sized", GROUPS)
    return shared_cli


@pytest.fixture
def client(cli, monkeypatch):
    with scenarios.connected(cli, monkeypatch) as client:
        yield client


def test_spot_nodes_join_despite_a_lagging_listing_and_late_and_dead_sshd(cli, cloud, client):
    scenarios.grow_on_a_bad_day(cli, cloud, client, added=2, late=1, seconds=50)


def test_a_node_is_removed_while_the_others_refuse_ssh(cli, cloud, client):
    scenarios.remove_among_the_deaf(cli, cloud, client, "node-2", ["node-1", "node-3", "node-4"])
    assert "Launch" not in cli("up", "--dry-run").out


def test_a_spot_notice_loses_no_result(cli, cloud, client):
    doomed = ids(cli("status", "--json"))["node-4"]
    assert cloud.describe(doomed)["InstanceLifecycle"] == "spot"
    inputs = client.scatter(list(range(100, 140)), workers=[doomed], hash=False)
    slowly = client.map(lambda x: time.sleep(0.3) or x + 1, inputs, resources={"cheap": 1})
    cloud.fault("spot-notice", doomed, "--seconds", 20)
    eventually(lambda: len(client.nthreads()) == 2)
    assert cloud.state(doomed) == "running"  # it left by itself, before EC2 took it
    cloud.wait(doomed, "terminated")
    assert client.gather(slowly) == list(range(101, 141))
    assert client.gather(inputs) == list(range(100, 140))


def test_removing_a_node_that_is_gone_succeeds_and_the_head_cannot_go(cli):
    assert "head cannot be removed" in cli("remove", "0", "--yes", code=2).err
    assert "no node 'node-9'" in cli("remove", "node-9", "--yes", code=2).err
    assert "Did you mean cheap?" in cli("scale", "1", "--group", "chaep", code=2).err
    for _ in range(2):
        result = cli("remove", "node-4", "--json")
        assert result.column("status") == ["ready", "ready", "ready", "removed"]


def test_data_that_cannot_move_stops_a_shrink_until_it_is_forced(cli, cloud, client):
    cli("scale", "0", "--group", "cheap", "--yes")
    data = client.scatter(b"x" * 2_000_000)
    refusal = cli("scale", "0", "--yes", code=1).err
    assert "1 result (2.0 MB) on node-1 would be lost: no other worker" in refusal
    assert client.submit(len, data).result(10) == 2_000_000
    assert "Terminate" not in cli("up", "--dry-run").out
    result = cli("scale", "0", "--yes", "--force", "--json")
    assert result.column("status") == ["ready", "removed"]
    assert "1 result could not be moved" in result.json["notes"][0]


def test_a_partial_launch_keeps_what_it_got_and_a_killed_rerun_doubles_nothing(cli, cloud):
    cloud.fault("capacity", "--left", 1)
    result = cli("scale", "2", "--json", code=3)
    assert result.column("status") == ["ready", "ready", "not-launched"]
    assert "InsufficientInstanceCapacity" in result.rows["node-2"]["error"]["message"]
    cloud.fault("clear")

    cloud.sh(ids(result)["node-1"], "systemctl stop ssh")
    result, steps = cli.killed_at_each_step("scale", "3", "--json")
    assert {"before RunInstances", "after RunInstances", "before workers.yml"} <= set(steps)
    assert result.column("workers") == [0, 1, 1, 1] and len(cloud.instances("sized")) == 4
    cloud.sh(ids(result)["node-1"], "systemctl start ssh")


def test_a_second_machine_learns_the_size_from_the_head(cli, tmp_path):
    (key,) = cli.home.glob("clusters/*/ssh-key")
    other = Cli(tmp_path, cli.env)
    other.write("cluster.yaml", f"name: sized\nssh: {{key: '{key}'}}")
    assert len(other("status", "--json").rows) == 4
    result, steps = cli.killed_at_each_step("remove", "node-3", "--yes", "--json")
    assert {"after retire", "after applied.json", "after TerminateInstances"} <= set(steps)
    assert list(not_ready(result)) == ["node-3"]
    assert other("status", "--json").column("status") == ["ready"] * 3


def test_the_node_that_is_down_goes_first_and_a_killed_shrink_takes_no_more(cli, cloud, client):
    nodes = ids(cli("status", "--json"))
    cloud.sh(nodes["node-1"], "systemctl stop ssh daskops")
    result, _ = cli.killed_at_each_step("scale", "1", "--yes", "--json")
    assert [n for n, row in result.rows.items() if row["status"] == "ready"] == ["node-0", "node-2"]
    cloud.wait(nodes["node-1"], "terminated")


def test_up_moves_the_data_to_a_new_group_before_it_drops_the_old_one(cli, client):
    data = client.scatter("kept", hash=False)
    groups = "workers:\n  big: {count: 1, nprocs: 2}"
    cli.write("cluster.yaml", f"name: sized\n{scenarios.SPEC}{groups}")
    assert "wait for `daskops up`" in cli("scale", "1").err
    result = cli("up", "--yes", "--json")
    found = list(zip(result.column("group"), result.column("status"), strict=True))
    assert found == [(None, "ready"), ("default", "removed"), ("big", "ready")]
    assert data.result(10) == "kept" and len(client.nthreads()) == 2


@pytest.mark.slow
def test_an_actor_stops_a_removal_and_force_still_moves_the_rest(cli, cloud, client):
    cli("scale", "2")
    name, doomed = list(ids(cli("status", "--json")).items())[-1]
    actor = client.submit(list, actor=True, workers=[f"{doomed}-0"]).result()
    data = client.scatter("beside it", workers=[f"{doomed}-0"], hash=False)
    assert "an actor cannot move" in cli("remove", name, "--yes", code=1).err
    assert "1 result could not be moved" in cli("remove", name, "--yes", "--force").out
    assert data.result(10) == "beside it"
    del actor


def test_old_workers_stay_when_their_replacements_do_not_come(cli, cloud):
    cloud.fault("capacity")
    cli.write("cluster.yaml", f"name: sized\n{scenarios.SPEC}workers: {{other: 1}}")
    assert "the old ones were kept" in cli("up", "--yes", code=None).out
    assert len(cloud.instances("sized")) == 2
