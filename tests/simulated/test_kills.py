"""Each command, killed at each step that has an effect, and then run again."""

from collections import Counter

import pytest

from daskops.sandbox.machine import machines

GROUPS = {"default": {"count": 1}, "cheap": {"count": 1, "spot": True}}
WHOLE = {"head running": 1, "default running": 1, "cheap running": 1}


def lose(role):
    return lambda world: world.ec2.terminate_instances(InstanceIds=[world.having(role)[0].id])


def deafen(world):
    machines[world.having("worker")[0].id].container.deaf = True


# The command, what comes before it, and the instances that there must then be.
CASES = {
    "up": ("up", [], WHOLE),
    "grow": ("scale 3", ["up"], WHOLE | {"default running": 3}),
    "shrink": ("scale 1", ["up", "scale 3"], WHOLE),
    "remove": ("remove node-3", ["up", "scale 3"], WHOLE | {"default running": 2}),
    "stop": ("stop", ["up"], {"head stopped": 1, "default stopped": 1}),
    "start": ("start", ["up", "stop"], WHOLE),
    "replace": ("repair --timeout 30", ["up", deafen], WHOLE),
    "new head": ("repair", ["up", lose("head")], WHOLE),
    "destroy": ("destroy --missing-ok", ["up"], {}),
    "bake": ("bake mine", [], {}),
}


def census(world):
    tags = [(world.tags(each.id), each.state) for each in world.instances()]
    return Counter(f"{each.get('daskops:group', 'head')} {state}" for each, state in tags)


@pytest.mark.parametrize("case", CASES)
def test_a_command_that_is_killed_at_any_step_is_finished_by_running_it_again(new_world, case):
    command, before, wanted = CASES[case]
    for step in range(1000):
        with new_world() as world:
            world.spec(workers=GROUPS)
            empty = world.everything()
            for each in before:
                if callable(each):
                    each(world)
                else:
                    assert world.run(*each.split()).code == 0
                world.calm()
            world.faults.listing_lag(10)
            if world.run(*command.split(), kill_at=step).code is not None:
                break
            where = f"killed after {world.last_steps[-2:]}"
            again = world.run(*command.split())
            assert again.code == 0, f"{where}: {again.report.get('error')}"
            world.calm()
            assert census(world) == wanted, where
            assert world.run("destroy", "--missing-ok").code == 0
            left = sorted(name.partition("-")[0] for name in world.everything().keys() - empty)
            assert left == (["ami", "snap"] if case == "bake" else []), where
    assert step > 4
