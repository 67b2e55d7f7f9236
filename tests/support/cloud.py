"""The sandbox, from outside daskops: through boto3 and podman."""

import contextlib
import os
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

from daskops.sandbox import containers, control, images, network
from support.cli import BIN, eventually

IN_USE = control.LOCK.with_suffix(".tests")  # locked, shared, by whoever needs the sandbox
LIVE = ["pending", "running", "stopping", "stopped", "shutting-down"]


def assert_in_sandbox(address):
    route = subprocess.run(["ip", "route", "get", address], capture_output=True, text=True)
    assert f"dev {network.BRIDGE} " in route.stdout, f"{address} is not the sandbox's"


class Cloud:
    def __init__(self, account="123456789012"):
        self.account = account
        self.variables = control.variables() | {"AWS_ACCESS_KEY_ID": account}
        self.ec2 = self.client("ec2")

    def client(self, service):
        return boto3.client(
            service,
            control.REGION,
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.account,
            aws_secret_access_key="sandbox",
        )

    def calls(self):
        """The actions that daskops has called in this account."""
        lines = control.CALLS.read_text().splitlines() if control.CALLS.exists() else []
        return {action for account, action in map(str.split, lines) if account == self.account}

    def describe(self, instance_id):
        reply = self.ec2.describe_instances(InstanceIds=[instance_id])
        return reply["Reservations"][0]["Instances"][0]

    def state(self, instance_id):
        return self.describe(instance_id)["State"]["Name"]

    def fault(self, *arguments):
        argv = [BIN / "daskops", "sandbox", "fault", *map(str, arguments)]
        subprocess.run(argv, env=os.environ | self.variables, check=True)

    def wait(self, instance_id, state):
        eventually(lambda: self.state(instance_id) == state, 120)
        return self.describe(instance_id)

    def instances(self, cluster):
        filters = [
            {"Name": "tag:daskops:cluster", "Values": [cluster]},
            {"Name": "instance-state-name", "Values": LIVE},
        ]
        reservations = self.ec2.describe_instances(Filters=filters)["Reservations"]
        return [instance for each in reservations for instance in each["Instances"]]

    def clusters_with_groups(self):
        groups = self.ec2.describe_security_groups()["SecurityGroups"]
        return {
            t["Value"] for g in groups for t in g.get("Tags", []) if t["Key"] == "daskops:cluster"
        }

    def everything(self):
        """The id of every resource in the account that daskops could have made."""
        live = self.ec2.describe_instances(
            Filters=[{"Name": "instance-state-name", "Values": LIVE}]
        )
        return {
            *(i["InstanceId"] for each in live["Reservations"] for i in each["Instances"]),
            *(each["VolumeId"] for each in self.ec2.describe_volumes()["Volumes"]),
            *(each["KeyName"] for each in self.ec2.describe_key_pairs()["KeyPairs"]),
            *(each["GroupId"] for each in self.ec2.describe_security_groups()["SecurityGroups"]),
            *(each["ImageId"] for each in self.ec2.describe_images()["Images"]),
            *(each["SnapshotId"] for each in self.ec2.describe_snapshots()["Snapshots"]),
        }

    def sh(self, instance_id, script, check=True):
        """Run a script as root in an instance, without SSH."""
        argv = [*containers.PODMAN, "exec", containers.name_of(instance_id), "sh", "-c", script]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def booted(self, instance_id):
        self.wait(instance_id, "running")
        eventually(lambda: self.sh(instance_id, "systemctl is-active ssh", False) == "active")
        return self.describe(instance_id)

    def machines(self, count, key: Path, image=images.DEFAULT.ami_id, booted=True, **options):
        """Plain instances that daskops did not launch, which `key` logs in to."""
        if not key.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        name = f"test-{uuid.uuid4().hex}"
        self.ec2.import_key_pair(KeyName=name, PublicKeyMaterial=Path(f"{key}.pub").read_bytes())
        reply = self.ec2.run_instances(
            ImageId=image, MinCount=count, MaxCount=count, KeyName=name, **options
        )
        self.ec2.delete_key_pair(KeyName=name)
        ready = self.booted if booted else lambda each: self.wait(each, "running")
        found = [ready(instance["InstanceId"]) for instance in reply["Instances"]]
        for instance in found:
            assert_in_sandbox(instance["PublicIpAddress"])
        return found

    @contextlib.contextmanager
    def workers_behind(self, cluster, chain, rule):
        """Give each worker of a cluster that is being launched a firewall rule."""
        rules = f"table ip test {{ chain c {{ type filter hook {chain} priority 0; {rule}; }}; }}"
        done, seen = threading.Event(), set()

        def watch():
            while not done.wait(0.3):
                for each in self.instances(cluster):
                    name = network.namespace(each["InstanceId"]).name
                    worker = {"Key": "daskops:role", "Value": "worker"} in each["Tags"]
                    if worker and name not in seen and each["State"]["Name"] == "running":
                        argv = ["ip", "netns", "exec", name, "nft", "-f", "-"]
                        subprocess.run(argv, input=rules, text=True, check=True)
                        seen.add(name)

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch)
            try:
                yield
            finally:
                done.set()
        watching.result()
        assert seen

    def terminate(self, instance_ids):
        if instance_ids:
            self.ec2.terminate_instances(InstanceIds=list(instance_ids))
        for instance_id in instance_ids:
            self.wait(instance_id, "terminated")
