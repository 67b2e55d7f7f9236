import contextlib
import os

import pytest
from support.cli import Cli

from daskops.model.errors import DaskopsError
from daskops.sandbox import control

# Nothing listens here. A test that wants an API sets its own endpoint, also on loopback.
NOWHERE = "http://127.0.0.1:9"
LONG = (
    "roles",
    "cluster",
    "resizing",
    "power",
    "faults",
    "drift",
    "manager",
    "environments",
    "repair",
)
ORDER = {f"test_{name}": place - len(LONG) for place, name in enumerate(LONG)} | {
    "test_stopping": 2
}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the larger cases")


def sandbox_runs():
    with contextlib.suppress(DaskopsError):
        return bool(control.endpoint())
    return False


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        os.environ["TESTS_OWN_SANDBOX"] = "" if sandbox_runs() else "yes"
    for name in list(os.environ):
        if name.startswith("AWS_") or name in ("CLUSTERFILE", "VIRTUAL_ENV", "CONDA_PREFIX"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL=NOWHERE,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        DASKOPS_ADDRESS_URL=NOWHERE,
        MOTO_EC2_LOAD_DEFAULT_AMIS="false",
    )


def pytest_unconfigure(config):
    if not hasattr(config, "workerinput") and os.environ["TESTS_OWN_SANDBOX"] and sandbox_runs():
        control.stop()


def pytest_collection_modifyitems(config, items):
    # The long files start first, and the one that stops the sandbox comes last.
    items.sort(key=lambda i: ORDER.get(i.path.stem, 0 if i.path.parent.name == "sandbox" else 1))
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("DASKOPS_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def slow(pytestconfig):
    """For a test that goes further under --slow, on the cluster that it has."""
    return pytestconfig.getoption("--slow")
