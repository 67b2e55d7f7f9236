"""Two machines at work on one cluster."""

import subprocess

import pytest
from support.simulated.nodes import Connection

from daskops.cli.session import Session
from daskops.ec2 import account, discovery
from daskops.ec2.tags import Label
from daskops.model.observer import Observer
from daskops.pipeline import destroy, services
from daskops.spec import load
from daskops.ssh.connection import SshError


@pytest.fixture
def shared_key(world):
    key = world.folder / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.spec(workers=1, ssh={"key": str(key)})


@pytest.mark.parametrize(
    ("laptop", "on_the_head", "asks"),
    [
        ("second", None, False),
        ("second", "", True),  # as 0.3.1 left it
        ("second", "another release's", True),
        ("first", None, False),
        ("first", "another release's", True),
    ],
)
def test_any_machine_asks_before_it_restarts_another_releases_services(
    world, shared_key, monkeypatch, laptop, on_the_head, asks
):
    world.run("up")
    if on_the_head is not None:
        world.given(world.having("head")[0].id)["cluster_service_files"] = on_the_head
    questions = []
    monkeypatch.setattr(services, "losses", lambda *arguments, **options: "1 held result")
    monkeypatch.setattr(Session, "confirm", lambda self, question: questions.append(question))
    assert world.run("scale", 2, laptop=laptop).code == 0
    questions.clear()
    for _ in range(2):  # the second finds nothing to restart
        assert world.run("provision", laptop=laptop).code == 0
        assert ["loses 1 held result" in each for each in questions] == [True] * asks


def test_a_failed_python_constructor_spares_the_cluster_of_a_machine_that_raced_it(
    world, shared_key, monkeypatch
):
    def race():
        world.run("up", laptop="second")
        world.faults.throttling(7)

    world.at_step["before RunInstances"] = race
    assert "may have gone through" in world.run("up").said
    theirs = world.instances()
    (ours,) = world.folder.glob("first/clusters/*/id")
    monkeypatch.setenv("DASKOPS_HOME", str(world.folder / "first"))
    request = load.request(world.folder / "cluster.yaml", {})
    assert destroy.destroy(request, Observer(), ours.read_text().strip()).problem is None
    assert world.instances() == theirs and len(theirs) == 2


def test_a_command_that_waited_behind_a_destroy_launches_nothing(world, shared_key, monkeypatch):
    world.run("up")

    def destroyed_meanwhile(*arguments):
        monkeypatch.setattr(Connection, "take_turn", take_turn)
        world.run("destroy", laptop="second")
        raise SshError("the connection closed")

    take_turn = Connection.take_turn
    monkeypatch.setattr(Connection, "take_turn", destroyed_meanwhile)
    assert "destroyed meanwhile" in world.run("repair").report["error"]
    assert world.instances() == []


def test_a_machine_that_sees_anothers_head_takes_its_own_back(world, shared_key):
    world.at_step["before RunInstances"] = lambda: world.run("up", laptop="second")
    result = world.run("up")
    assert result.code == 1 and "Another machine is launching lab too" in result.said
    assert len(world.instances()) == 2
    assert world.run("up").column("instance_id") == [each.id for each in world.instances()]


@pytest.mark.parametrize("laptop", ["first", "second", "third"])
def test_a_race_that_a_lagging_listing_hides_is_reported_and_the_next_up_leaves_one_head(
    world, shared_key, laptop
):
    empty = world.everything()
    world.faults.listing_lag(100)
    world.at_step["before RunInstances"] = lambda: world.run(
        "up", "--no-provision", laptop="second"
    )
    result = world.run("up")
    assert result.code in (1, 3) and "another machine launched" in str(result.report).lower()
    assert len(world.having("head")) == 2 and len(result.column("status")) == 4
    assert "Two machines launched lab" in world.run("scale", 3).said

    assert world.run("up", laptop=laptop).column("status") == ["ready"] * 2
    assert len(world.having("head")) == len(world.having("worker")) == 1
    assert (
        len(
            {
                each.cluster_id
                for each in discovery.instances(account.connect(None), Label("lab", "moto"))
                if each.node.alive
            }
        )
        == 1
    )
    for each in ("first", "second"):
        assert world.run("up", laptop=each).code == 0
    assert world.run("destroy").code == 0 and world.everything() == empty
