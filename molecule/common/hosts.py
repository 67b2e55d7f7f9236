"""Makes a scenario's hosts, or with no names removes them. Usage: FOLDER [NAME,NAME...]"""

import json
import os
import sys
from pathlib import Path

from support.cloud import Cloud

from daskops.environment.client import Client
from daskops.environment.solve import Environment
from daskops.spec.schema import Spec
from daskops.state import credentials

CLOUD = Cloud(os.environ["AWS_ACCESS_KEY_ID"])


def create(folder, names):
    key = folder / "key"
    machines = dict(zip(names, CLOUD.machines(len(names), key), strict=True))
    (folder / "requirements.txt").write_text("dask")
    spec = Spec(environment=str(folder / "requirements.txt"))
    platform = {"x86_64": "linux-64", "arm64": "linux-aarch64"}[machines["head"]["Architecture"]]
    lock, _ = Environment(spec, Client.this_interpreter(), folder).lock(platform, None)
    head = machines["head"]["PrivateIpAddress"]
    hosts = {
        name: {
            "ansible_host": machine["PublicIpAddress"],
            "daskops_address": machine["PrivateIpAddress"],
            "daskops_instance_id": machine["InstanceId"],
            "daskops_source": "" if name == "head" else head,
        }
        for name, machine in machines.items()
    }
    variables = {
        "ansible_user": "admin",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_private_key_file": str(key),
        "ansible_ssh_common_args": "-oUserKnownHostsFile=/dev/null",
        "ansible_control_path": f"/tmp/daskops-{machines['head']['InstanceId']}-%%h",
        "cluster_name": "molecule",
        "cluster_id": "0123456789ab",
        "daskops_head_address": head,
        "cluster_certificates": credentials.certificates(),
        "supervisor_wheel": lock.tools["supervisor"].model_dump(),
        "conda_id": lock.id,
        "conda_lock": lock.model_dump(),
        "conda_head_packages": False,
    }
    inventory = {"nodes": {"hosts": hosts, "vars": variables}}
    (folder / "inventory").mkdir(exist_ok=True)
    (folder / "inventory" / "nodes.json").write_text(json.dumps(inventory))


def destroy(folder):
    inventory = folder / "inventory" / "nodes.json"
    if inventory.exists():
        hosts = json.loads(inventory.read_text())["nodes"]["hosts"].values()
        CLOUD.terminate([host["daskops_instance_id"] for host in hosts])
        inventory.unlink()


if __name__ == "__main__":
    if sys.argv[2:]:
        create(Path(sys.argv[1]), sys.argv[2].split(","))
    else:
        destroy(Path(sys.argv[1]))
