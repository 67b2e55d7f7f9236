"""`up --local`. It runs in a sandbox node, as a user with no root, and with no sshd or ssh."""

import json
import subprocess

import pytest
from support.cli import BIN, ROOT

from daskops.sandbox import containers

pytestmark = pytest.mark.timeout(600)
SETUP = """\
set -e
useradd -m ana
systemctl stop ssh
rm /usr/bin/ssh /usr/bin/sudo
/tmp/uv venv -q --python /usr/bin/python3 /opt/venv
/tmp/uv pip install -q --system-certs --python /opt/venv /tmp/*.whl
chmod -R a+rX /opt/venv
"""
COMPUTE = (
    "import daskops; c = daskops.connect(); print(len(c.nthreads()), c.submit(abs, -2).result())"
)


def test_the_same_roles_run_on_this_machine(cloud, tmp_path):
    (machine,) = (each["InstanceId"] for each in cloud.machines(1, tmp_path / "key"))
    build = [BIN / "uv", "build", "-q", "--wheel", "--system-certs", "--out-dir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    for file in (BIN / "uv", *tmp_path.glob("*.whl")):
        target = f"{containers.name_of(machine)}:/tmp/"
        subprocess.run([*containers.PODMAN, "cp", file, target], check=True)
    cloud.sh(machine, SETUP)

    def ana(command):
        script = f"cd; export PATH=/opt/venv/bin:$PATH AWS_EC2_METADATA_DISABLED=true; {command}"
        return cloud.sh(machine, f"su ana <<'END'\n{script}\nEND")

    ana("echo dask > requirements.txt")
    up = "daskops up --local --workers 3 --environment requirements.txt --no-notebook --json"
    (row,) = json.loads(ana(up))["nodes"]
    assert (row["status"], row["workers"]) == ("ready", 3)
    assert ana(f'python -c "{COMPUTE}"') == "3 2"
    assert json.loads(ana("daskops provision --json"))["nodes"][0]["changes"] == []
    assert ana("daskops run --on head -- pwd") == "/home/ana/daskops-notebooks"
    assert {
        line.split()[3].partition(":")[0] for line in cloud.sh(machine, "ss -Hltn").splitlines()
    } == {
        "127.0.0.1",
        "169.254.169.254",
    }
    ana("daskops destroy --yes")
    assert cloud.sh(machine, "pgrep -u ana; ls -d ~ana/.daskops* ~ana/daskops*", check=False) == ""


@pytest.mark.slow
def test_the_demo_says_when_it_falls_back_to_this_machine(cloud, tmp_path):
    (machine,) = (each["InstanceId"] for each in cloud.machines(1, tmp_path / "key"))
    cloud.sh(machine, "useradd -m ana; apt-get update -qq && apt-get install -qq python3-venv")
    kept = "README.md pyproject.toml constraints.txt src roles playbooks inventory_plugins scripts"
    packed = subprocess.run(["tar", "-cC", ROOT, *kept.split(), "examples"], capture_output=True)
    inside = [*containers.PODMAN, "exec", "-iu", "ana", containers.name_of(machine)]
    subprocess.run([*inside, "tar", "-xC", "/home/ana"], input=packed.stdout, check=True)
    settings = "AWS_EC2_METADATA_DISABLED=true PIP_CERT=/etc/ssl/certs/ca-certificates.crt"
    said = cloud.sh(machine, f"su ana -c '{settings} ~/scripts/demo 2>&1'")
    assert "uses 'daskops up --local' instead" in said and said.endswith("demo is destroyed.")
    assert cloud.sh(machine, "pgrep -u ana", check=False) == ""
