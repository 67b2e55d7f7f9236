"""Stand-ins for all that lies beyond EC2: logging in, playbooks, the scheduler and the solver."""

import threading
import time
from types import SimpleNamespace

from daskops.converge.events import Outcome
from daskops.converge.runner import Run
from daskops.environment.client import Client
from daskops.model.lock import Lock, Package
from daskops.model.node import Host
from daskops.pipeline import launching, locking, notebooks, reach, record, services, verify, waves
from daskops.sandbox.machine import machines
from daskops.ssh import keys
from daskops.ssh.connection import SshError
from support.simulated.clock import Inline

PYTHON = Package(kind="conda", name="python", version="3.11", filename="p", url="", sha256="0")
CLIENT = Client("3.11", "python", "/nowhere", False, {}, "a stand-in")


class Container:
    """An instance with nothing in it but what the last playbook was given."""

    metadata_service = None

    def __init__(self, instance_id, private_address):
        self.private_address, self.public_address = private_address, None
        self.given, self.boots, self.deaf = {}, 0, False

    def start(self, public_address):
        self.public_address, self.boots = public_address, self.boots + 1

    def __getattr__(self, name):
        return lambda *arguments: None


class Connection:
    has_turn, open = False, True

    def __init__(self, login):
        self.login, self.machine = login, machines[login.node.id]

    def probe(self, prefix, seconds):
        container = self.machine.container
        if self.machine.instance.state != "running" or container.deaf:
            raise SshError("Connection refused on port 22")
        given = container.given
        self.host = Host(
            *("linux-64", 2, "python3", container.private_address, "admin", "/home/admin"),
            *("sudo", "systemd", False, "/opt/daskops", "/opt/daskops/node"),
            cluster_name=given.get("cluster_name", ""),
            cluster_id=given.get("cluster_id", ""),
            revision=int(given.get("cluster_record", {}).get("revision", 0)),
            service_files=given.get("cluster_service_files", ""),
            inputs="",
            has_software=True,
            has_environment=bool(given),
            boot_id=str(container.boots),
            watchdog={},
        )

    def take_turn(self, *arguments):
        self.has_turn = True
        return True

    def close(self):
        pass

    def run(self, *arguments):
        return b""

    def as_service(self, command):
        return command


class Environment:
    digest = "request"
    wish = SimpleNamespace(variables={}, notes=[])

    def __init__(self, *arguments):
        pass

    def lock(self, platform, like):
        tools = {"supervisor": PYTHON}
        return Lock(platform=platform, packages=[PYTHON], head_packages=[], tools=tools), []

    def secret_urls(self):
        return []


class NoThread:
    def __init__(self, **options):
        pass

    def start(self):
        raise RuntimeError  # Reach then logs in without one


class NeverSet:
    def set(self):
        pass

    def is_set(self):
        return False

    def wait(self, seconds):
        time.sleep(10 * seconds)


def read_files(node, folder, names):
    given = node.machine.container.given
    files = given.get("cluster_record", {}) | {"locks.json": given.get("conda_record")}
    return {name: files[name] for name in names if files.get(name)}


def answer(head, name, request):
    if name != "health":
        return {"nodes": {}, "retired": True, "results": 0, "tasks": 0, "kernels": 0}
    ours = head.machine.container.given.get("cluster_certificates")
    registered = [
        worker
        for machine in machines.values()
        if machine.instance.state == "running" and not machine.container.deaf
        if (given := machine.container.given).get("cluster_certificates", 0) == ours
        if given["daskops_head_address"] == head.host.address
        for worker in given["dask_worker_names"]
    ]
    return {"registered": registered, "problems": {}, "frozen": [], "hand_installed": {}}


def install(patch, step, logins):
    """`step` is called before and after whatever changes a node."""

    def outcomes(run):
        step(f"before {run.playbook}")
        for name, host in run.hosts.items():
            machines[name].container.given |= {} if run.playbook == "bake.yml" else host["vars"]
        step(f"after {run.playbook}")
        return {name: Outcome(done=True) for name in run.hosts}

    def connect(login, hold):
        logins.append(login.node.id)
        return Connection(login)

    def ask_agent(head, name, request, *more):
        step(f"before {name}")
        return answer(head, name, request)

    patch(Run, "outcomes", outcomes)
    patch(services, "ask_agent", ask_agent)
    patch(record, "read_files", read_files)
    patch(notebooks, "save", lambda *arguments, **options: notebooks.Saved())
    patch(locking, "Environment", Environment)
    patch(Client, "active", lambda: CLIENT)
    patch(keys, "check", lambda path: None)
    patch(reach, "Connection", connect)
    patch(reach, "threading", SimpleNamespace(Thread=NoThread, Event=NeverSet, Lock=threading.Lock))
    for module in (launching, verify, waves):
        patch(module, "ThreadPoolExecutor", Inline)
