import contextlib

import pytest
from support.cli import Cli
from support.cloud import Cloud

from daskops.model.errors import DaskopsError
from daskops.sandbox import control


@pytest.fixture(scope="session")
def own_sandbox():
    """Whether these tests started the sandbox. One that cannot start fails them all."""
    with contextlib.suppress(DaskopsError):
        control.endpoint()
        yield False
        return
    control.start(print)
    yield True
    control.stop()


@pytest.fixture(scope="module")
def cloud(own_sandbox):
    cloud = Cloud()
    before = cloud.everything()
    yield cloud
    cloud = Cloud()
    cloud.terminate([each for each in cloud.everything() - before if each.startswith("i-")])


@pytest.fixture
def cli(cloud, tmp_path):
    return Cli(tmp_path, Cloud().variables)


@pytest.fixture(scope="module")
def shared_cli(cloud, tmp_path_factory):
    """For a cluster that a module's tests share. Its folders' names are as awkward as macOS's."""
    folder = tmp_path_factory.mktemp("cluster") / "my work 100%"
    folder.mkdir()
    return Cli(folder, dict(cloud.variables))
