"""The gpu_driver role on machines that have no driver."""

import json

import pytest
from support import gpu
from support.cli import BIN, ROOT

from daskops.sandbox import images

PLAY = "- {hosts: all, gather_facts: false, become: true, roles: [gpu_driver]}"


@pytest.fixture
def role(cli, cloud):
    def run(machine, code, gpus, *options):
        cli.write("play.yml", PLAY)
        cli.env |= {"ANSIBLE_ROLES_PATH": str(ROOT / "roles"), "LC_ALL": "C.UTF-8"}
        cli.env |= {"ANSIBLE_PIPELINING": "1", "ANSIBLE_HOST_KEY_CHECKING": "0"}
        login = [
            "-u",
            "admin",
            "--key-file=key",
            "--ssh-common-args=-oUserKnownHostsFile=/dev/null",
        ]
        hosts = ["-i", f"{machine['PublicIpAddress']},", "-e", f"{{daskops_gpus: {gpus}}}"]
        return cli.run([BIN / "ansible-playbook", *login, *hosts, *options, "play.yml"], code).out

    return run


def test_what_it_cannot_serve_is_refused_with_an_image_that_works(cli, cloud, role):
    (machine,) = cloud.machines(1, cli.folder / "key")
    instance_id = machine["InstanceId"]
    for devices, cause in (([gpu.T4, gpu.NVSWITCH], "NVSwitch"), ([gpu.B200], "too new")):
        gpu.put_on_the_bus(cloud, instance_id, *devices)
        said = role(machine, 2, 1)
        assert cause in said.rpartition("fatal:")[2] and "image: deep-learning" in said
    cloud.sh(instance_id, "printf 'ID=amzn\nVERSION_ID=2023\n' > /etc/os-release")
    assert "cannot install one on amzn-2023" in role(machine, 2, 1)
    assert "non-free" not in cloud.sh(instance_id, "cat /etc/apt/sources.list")


@pytest.mark.slow
@pytest.mark.timeout(2400)
@pytest.mark.parametrize(
    ("image", "devices"),
    [(images.DEFAULT, []), (images.BOOKWORM, [gpu.V100])],
    ids=["13 with no GPU", "12 with a V100"],
)
def test_debians_driver_is_installed_and_built(cli, cloud, role, image, devices):
    (machine,) = cloud.machines(1, cli.folder / "key", image.ami_id)
    instance_id = machine["InstanceId"]
    gpu.put_on_the_bus(cloud, instance_id, *devices)
    role(machine, 0, 0)
    module = cloud.sh(
        instance_id,
        "ls /lib/modules/*/updates/dkms/nvidia-current*.ko* | grep -E 'current(-open)?.ko'",
    )
    assert cloud.sh(instance_id, f"modinfo --field license {module}") == "NVIDIA"
    assert {"nvidia-smi", "libcuda1"} <= set(cloud.sh(instance_id, "apt-mark showhold").split())
    assert cloud.sh(instance_id, "systemctl is-enabled nvidia-persistenced") == "enabled"
    assert "changed=0" in role(machine, 0, 0)
    assert "nvidia-smi fails" in role(machine, 2, 1)


@pytest.mark.parametrize(
    ("system", "device", "package"),
    [
        ("ubuntu-24.04", gpu.T4, "nvidia-headless-no-dkms-580-server-open"),
        ("ubuntu-24.04", gpu.V100, "nvidia-headless-no-dkms-580-server"),
        ("debian-13", gpu.T4, "nvidia-kernel-dkms"),
    ],
)
def test_the_modules_follow_the_gpus_generation(cli, system, device, package):
    found = {"system": system, "devices": [device[1]], "kernel": "6", "architecture": "amd64"}
    files = [f"-e@{ROOT}/roles/gpu_driver/{part}/main.yml" for part in ("defaults", "vars")]
    show = ["-m", "debug", "-a", "var=__gpu_driver_system.packages[0]"]
    facts = ["-e", json.dumps({"__gpu_driver_found": found})]
    ansible = ["env", "LC_ALL=C.UTF-8", BIN / "ansible", "localhost"]
    assert f'"{package}"' in cli.run([*ansible, *show, *files, *facts]).out
