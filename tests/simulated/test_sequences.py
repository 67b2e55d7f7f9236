"""Random commands, faults and kills. A failure names its seed, which gives the same run again."""

import shutil

import pytest
from support.simulated.world import ACCOUNT

from daskops.sandbox import faults
from daskops.sandbox.machine import machines

TAGS = {"daskops:cluster", "daskops:id", "daskops:owner", "daskops:format"}
LENGTH = 5
RISKY = ("after RunInstances", "after RunInstances", "after TerminateInstances")
MOST = 3  # workers that any command asks of a group


def command(random):
    size, group = random.randint(0, MOST), random.choice(["default", "cheap"])
    return random.choice(
        [
            *["up"] * 3,
            *[f"scale {size} --group {group}"] * 2,
            f"remove node-{random.randint(1, 4)}",
            *("repair", "provision", "status", "stop", "start", "destroy"),
        ]
    ).split()


def fault(world):
    random, order = world.random, world.faults

    def take(action):
        for each in random.sample(there := world.instances(), min(len(there), 1)):
            getattr(machines[each.id], action)()

    kinds = {
        "throttling": lambda: order.throttling(random.choice([2, 7, 20])),
        "lag": lambda: order.listing_lag(random.choice([3, 20])),
        "lost reply": lambda: order.lost_reply(random.choice([1, 7, 14])),
        "dies pending": lambda: order.dies_pending(random.randint(1, 2)),
        "expired": lambda: order.expired_credentials(random.randint(0, 30)),
        "capacity": lambda: order.capacity(left=random.randint(0, 2)),
        "quota": lambda: order.quota(random.choice([2, 6, 10]), None),
        "terminated": lambda: take("terminate"),
        "stopped": lambda: take("stop"),
        "clear": order.clear,
    }
    kinds[name := random.choice(list(kinds))]()
    return name


def bystanders(world):
    """A similar name, a colleague's cluster of the same name, and machines of nobody's."""
    for name, owner in (("lab2", "moto"), ("lab", "colleague"), (None, None)):
        values = {"daskops:cluster": name, "daskops:owner": owner} if name else {"Name": "lab"}
        tags = [{"Key": key, "Value": value} for key, value in values.items()]

        def on(*kinds, tags=tags):
            return {"TagSpecifications": [{"ResourceType": k, "Tags": tags} for k in kinds]}

        label = f"{name}-{owner}"
        world.ec2.create_security_group(GroupName=label, Description="x", **on("security-group"))
        world.ec2.create_key_pair(KeyName=label, KeyType="ed25519", **on("key-pair"))
        image = next(iter(world.backend.amis))
        world.ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1, **on("instance", "volume"))
    world.calm()
    return world.everything()


def check(world, others, arguments, result, listed_before):
    now = world.everything()
    assert {name: now.get(name) for name in others} == others, "a bystander was touched"
    assert not [name for name in now.keys() - others if not world.tags(name).keys() >= TAGS]
    assert len(world.having("head")) <= 1
    for group in ("default", "cheap"):
        members = [i for i in world.instances() if world.tags(i.id).get("daskops:group") == group]
        assert len(members) <= MOST, "a launch was doubled"
    if result.code in (0, 3) or (result.code == 1 and "Error:" not in result.said):
        rows = [each for each in result.column("instance_id") if each]
        assert len(rows) == len(set(rows))
        assert listed_before & {each.id for each in world.instances()} <= set(rows)
    if result.code == 0 and arguments == ["destroy"]:
        assert now == others, "destroy left something"
    if result.code == 0 and arguments == ["stop"]:
        assert {each.state for each in world.instances()} <= {"stopped"}


def play(world, story):
    others = bystanders(world)
    world.spec(workers={"default": {"count": 1}, "cheap": {"count": 1, "spot": True}})
    world.faults.listing_lag(world.random.choice([0, 20]))
    for turn in range(LENGTH):
        while world.random.random() < 0.45:
            story.append(fault(world))
        arguments = command(world.random) if turn else ["up"]
        kill_at = world.random.choice([*[None] * 6, *RISKY, world.random.randrange(25)])
        hidden = faults.by_account[ACCOUNT].hides
        listed = {each.id for each in world.instances() if not hidden(each.id)}
        result = world.run(*arguments, kill_at=kill_at)
        story.append(f"{' '.join(arguments)} -> {result.code} {result.report.get('error', '')}")
        if result.code is None:
            story[-1] += f"killed after {world.last_steps[-1:]}"
        check(world, others, arguments, result, listed)
        if faults.by_account[ACCOUNT].has_expired():  # the user signs in again
            faults.by_account[ACCOUNT].good_calls = None
        world.clock.advance(world.random.choice([0, 0, 0, 5, 400]))

    # Whatever has happened, two ways out remain.
    world.faults.clear()
    if world.random.random() < 0.5:
        world.calm()
        result = world.run("up")
        story.append(f"up -> {result.code} {result.report.get('error', '')}")
        assert result.code == 0
        assert result.column("status").count("ready") == len(world.instances())
    elif world.random.random() < 0.3:
        world.calm()
        shutil.rmtree(world.folder / "first")
        story.append("the state folder is lost")
    assert world.run("destroy", "--missing-ok").code == 0
    world.calm()
    assert world.everything() == others, "destroy left something"


@pytest.mark.parametrize(
    "first",
    [*range(0, 100, 20), *(pytest.param(n, marks=pytest.mark.slow) for n in range(100, 2000, 20))],
)
def test_nothing_leaks_doubles_or_touches_a_bystander(new_world, first):
    for seed in range(first, first + 20):
        story = []
        with new_world(seed) as world:
            try:
                play(world, story)
            except Exception as error:
                error.add_note("\n".join([f"seed {seed}:", *story]))
                raise
