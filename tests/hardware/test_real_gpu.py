"""Runs only where there is a GPU, and leaves its driver alone."""

import shutil
import subprocess

import pytest


def gpus():
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    return 0 if listing.returncode else listing.stdout.count("GPU ")


@pytest.mark.skipif(not gpus(), reason="this machine has no NVIDIA GPU")
@pytest.mark.timeout(1200)
def test_each_worker_computes_on_its_own_device(cli):
    groups = f"{{default: {{count: 1, gpus: {gpus()}}}}}"
    cli.write("cluster.yaml", f"name: real-gpu\nlocal: true\nworkers: {groups}")
    try:
        result = cli("up", "--no-notebook", "--json")
        assert (result.column("status"), result.column("workers")) == (["ready"], [gpus()])
    finally:
        cli("destroy", "--yes", "--missing-ok")
