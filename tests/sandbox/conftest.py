import fcntl
import random

import pytest
from support.cli import Cli
from support.cloud import IN_USE, Cloud

from daskops.ec2 import policy
from daskops.sandbox import control


@pytest.fixture(scope="module")
def cloud():
    """An account of this file's own. A sandbox that cannot start fails every test.

    So does a call of daskops's that `daskops iam-policy` does not allow.
    """
    with IN_USE.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        control.start(print)
        cloud = Cloud(str(random.randrange(10**11, 10**12)))
        yield cloud
        cloud.fault("clear")
        cloud.terminate([each for each in cloud.everything() if each.startswith("i-")])
        assert cloud.calls() <= {
            a for each in policy.document()["Statement"] for a in each["Action"]
        }


@pytest.fixture
def cli(cloud, tmp_path):
    return Cli(tmp_path, dict(cloud.variables))


@pytest.fixture(scope="module")
def shared_cli(cloud, tmp_path_factory):
    """For a cluster that a module's tests share. Its folders' names are as awkward as macOS's."""
    folder = tmp_path_factory.mktemp("cluster") / "my work 100%"
    folder.mkdir()
    return Cli(folder, dict(cloud.variables))
