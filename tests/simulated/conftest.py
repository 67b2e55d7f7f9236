import contextlib
import itertools

import pytest
from support.simulated.world import World


@pytest.fixture
def new_world(tmp_path):
    numbers = itertools.count()

    @contextlib.contextmanager
    def made(seed=0):
        with pytest.MonkeyPatch.context() as patch:
            yield World(patch.setattr, tmp_path / str(next(numbers)), seed)

    return made


@pytest.fixture
def world(new_world):
    with new_world() as world:
        world.spec()
        yield world
