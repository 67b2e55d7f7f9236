"""One cluster that is broken in one way after another. The tests run in order."""

import time

import pytest
from support import scenarios
from support.cli import eventually
from support.scenarios import NODE, WORKERS, ids

pytestmark = [pytest.mark.filterwarnings("ignore:The client"), pytest.mark.timeout(600)]
BOOT = "cut -d' ' -f22 /proc/1/stat"


@pytest.fixture(scope="module")
def first_up(shared_cli):
    groups = "workers: {default: {count: 2, nprocs: 2, nthreads: 1}}"
    return scenarios.small_cluster(shared_cli, "mended", groups)


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


@pytest.fixture
def nodes(first_up):
    return list(ids(first_up).values())


@pytest.fixture
def client(cli, monkeypatch):
    with scenarios.connected(cli, monkeypatch) as client:
        yield client


def test_a_frozen_worker_is_restarted_and_one_that_computes_is_not(cli, cloud, client, nodes):
    def hold_the_lock():
        import ctypes

        spin = ctypes.PyDLL(None)  # which keeps Python's lock during a call
        lock = ctypes.c_int()
        spin.pthread_spin_init(ctypes.byref(lock), 0)
        spin.pthread_spin_lock(ctypes.byref(lock))
        spin.pthread_spin_lock(ctypes.byref(lock))

    pid = f"{NODE}/bin/supervisorctl pid worker:worker-%d"
    pids = lambda: [cloud.sh(each, pid % n) for each in nodes[1:] for n in (0, 1)]  # noqa: E731
    before = pids()
    hung = client.submit(
        lambda: __import__("ctypes").PyDLL(None).sleep(999), workers=[f"{nodes[1]}-1"]
    )
    stuck = client.submit(hold_the_lock, workers=[f"{nodes[2]}-0"])
    time.sleep(2)
    del hung  # so that the restarted worker does not take it up again
    result = cli("repair", "--json", code=3)
    assert result.column("status") == ["ready", "ready", "failed"]
    assert [a == b for a, b in zip(before, pids(), strict=True)] == [True, False, True, True]
    assert "node-2: worker-0 does not answer, but it is computing" in str(result.json["notes"])
    stuck.cancel()
    cloud.sh(nodes[2], f"pkill -KILL -g {before[2]}")
    eventually(lambda: cli("status", code=None).code == 0)


def test_a_node_without_sshd_gives_up_its_data_and_is_rebooted(cli, cloud, client, nodes):
    data = client.scatter("precious", workers=[f"{nodes[1]}-0"], hash=False)
    boots, others = [cloud.sh(each, BOOT) for each in nodes], cloud.sh(nodes[2], WORKERS)
    cloud.sh(nodes[1], "systemctl stop ssh")
    assert cli("repair", "--json").column("instance_id") == nodes
    assert [cloud.sh(n, BOOT) == b for n, b in zip(nodes, boots, strict=True)] == [
        True,
        False,
        True,
    ]
    assert cloud.sh(nodes[2], WORKERS) == others
    assert data.result(10) == "precious"


@pytest.mark.slow
def test_a_node_that_a_reboot_does_not_mend_is_replaced_with_consent(cli, cloud, nodes):
    cloud.sh(nodes[2], f"rm -r {NODE}/programs; touch {NODE}/programs")
    assert nodes[2] in cli("repair", code=2).err
    assert cloud.state(nodes[2]) == "running"
    result = cli("repair", "--yes", "--json")
    assert result.column("instance_id")[:2] == nodes[:2] and result.column("workers") == [0, 2, 2]
    assert "Not a directory" in str(result.json["notes"])
    cloud.wait(nodes[2], "terminated")


def test_the_head_is_replaced_only_with_its_own_consent(cli, cloud, nodes):
    cloud.sh(nodes[0], f"echo 1 > ~daskops/a.py; rm -r {NODE}/programs; touch {NODE}/programs")
    assert "--replace-head" in cli("repair", "--yes", code=1).out
    assert cloud.state(nodes[0]) == "running"
    result = cli("repair", "--yes", "--replace-head", "--json")
    head, worker, _ = result.column("instance_id")
    assert head != nodes[0] and worker == nodes[1] and result.column("workers") == [0, 2, 2]
    assert [path.read_text() for path in cli.home.glob("saved/*/notebooks/a.py")] == ["1\n"]


@pytest.mark.slow
def test_a_head_that_is_gone_is_made_anew_however_often_that_is_killed(cli, cloud):
    old, *workers = cli("status", "--json").column("instance_id")
    cloud.terminate([old])
    assert "daskops repair" in cli("scale", "3", code=1).err
    result, steps = cli.killed_at_each_step("repair", "--json")
    assert "after RunInstances" in steps
    assert result.column("instance_id")[1:] == workers and result.column("workers") == [0, 2, 2]
    assert len(cloud.instances("mended")) == 3
