"""Real dask-cuda workers, on stand-in devices. The tests run in order."""

import pytest
from support import gpu
from support.scenarios import NODE, ids

from daskops.api import worker_options

SPEC = """\
name: mixed
environment: requirements.txt
head: {type: m7i.large, jupyter: false}
workers:
  cpu: {count: 1}
  gpu:
    count: 1
    type: g4dn.12xlarge
    gpus: 2
    options: {device_memory_limit: 2GB, enable_nvlink: false}
"""


@pytest.fixture(scope="module")
def first_up(shared_cli, cloud):
    image_id = gpu.image_with_gpus(cloud, shared_cli.folder)
    shared_cli.write("requirements.txt", "dask")
    shared_cli.write("cluster.yaml", f"{SPEC}image: {image_id}")
    return shared_cli("up", "--json")


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


@pytest.fixture
def node(first_up):
    return ids(first_up)["node-2"]


def test_each_gpu_has_its_own_worker_beside_the_cpu_group(cli, cloud, first_up, node):
    assert first_up.column("workers") == [0, 1, 2]
    assert "The head has no GPU" in str(first_up.json["notes"])
    assert "dask-cuda decides the cluster's version of Dask" in str(first_up.json["notes"])
    source = """if True:
        import json, os, distributed
        def describe(dask_worker):
            device = os.environ.get("CUDA_VISIBLE_DEVICES", "")
            return device, dask_worker.state.total_resources, type(dask_worker.data).__name__
        found = distributed.Client().run(describe).values()
        print(json.dumps(sorted(found, key=lambda each: each[0])))"""
    assert cli("ssh", "--", "python", "-c", source).json == [
        ["", {}, "SpillBuffer"],
        ["0", {"GPU": 1}, "DeviceHostFile"],
        ["1", {"GPU": 1}, "DeviceHostFile"],
    ]
    assert "non-free" not in cloud.sh(node, "cat /etc/apt/sources.list")


def test_the_options_that_the_api_knows_are_dask_cudas_own(cloud, node):
    source = "from dask_cuda.cli import worker; print(*(o for p in worker.params for o in p.opts))"
    printed = cloud.sh(node, f"{NODE}/bin/activated python -c '{source}'").split()
    known = (worker_options.CPU - worker_options.LACKED_BY_CUDA) | worker_options.CUDA
    assert {each[2:] for each in printed if each.startswith("--")} == known


def test_a_device_that_fails_is_a_failed_row(cli, cloud, node):
    cloud.sh(node, "touch /tmp/gpu-1-lost")
    result = cli("status", "--json", code=3)
    assert result.column("status") == ["ready", "ready", "failed"]
    message = result.rows["node-2"]["error"]["message"]
    assert "cannot use its GPU" in message and "device is unavailable" in message
    cloud.sh(node, "rm /tmp/gpu-1-lost")


@pytest.mark.parametrize(
    ("says", "cause"),
    [
        (gpu.MISMATCH, "Driver/library version mismatch"),
        (gpu.WORKING.replace("GPUs : 2", "GPUs : 1"), "a GPU is missing: the driver sees 1 of 2"),
    ],
    ids=["mismatch", "missing"],
)
def test_a_driver_that_fails_is_a_failed_row(cli, cloud, node, says, cause):
    gpu.driver_says(cloud, node, says)
    error = cli("provision", "node-2", "--json", code=3).rows["node-2"]["error"]
    assert error["step"].startswith("gpu_driver") and cause in error["message"]


@pytest.mark.slow
def test_a_worker_that_dies_is_a_failed_row(cli, cloud, node):
    gpu.driver_says(cloud, node, gpu.WORKING)
    spec = (cli.folder / "cluster.yaml").read_text()
    cli.write("cluster.yaml", spec.replace("enable_nvlink: false", "rmm_managed_memory: true"))
    error = cli("provision", "node-2", "--json", code=3).rows["node-2"]["error"]
    assert "module 'rmm' is not available" in error["message"]
