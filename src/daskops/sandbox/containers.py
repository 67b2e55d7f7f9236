"""One instance's container."""

import json
import os
import resource
import shutil
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import connection
from pathlib import Path

from daskops.sandbox import disks, filters, images, metadata, network
from daskops.sandbox.system import NAME, RUN_DIR, run

# crun refuses hosts with hybrid cgroups.
PODMAN = ("podman", "--runtime=runc")
MAX_PROCESSES = 16384
REBOOT_EXIT = 129  # the kernel ends a container's init with SIGHUP for reboot, SIGINT for poweroff

# On a host with cgroups v1, podman gives systemd the host's own hierarchy, where each node's
# systemd would prune the others' groups. A node gets its own subtree of cgroups v2 instead.
INIT = """\
set -e
if [ ! -e /sys/fs/cgroup/cgroup.controllers ]; then
  umount --lazy /sys/fs/cgroup
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi
exec /sbin/init
"""


def name_of(instance_id: str) -> str:
    return f"{NAME}-{instance_id}"


@dataclass
class Container:
    instance_id: str
    private_address: str
    public_address: str | None = None
    metadata_service: metadata.Service | None = None
    frozen: bool = False

    @property
    def name(self) -> str:
        return name_of(self.instance_id)

    @property
    def seed(self) -> Path:
        return RUN_DIR / "seeds" / self.instance_id

    def create(
        self, ami_id: str, public_keys: list[str], user_data: bytes, disk: bool, room: int
    ) -> None:
        """With `room`, /opt is empty and holds only that many megabytes."""
        hostname = "ip-" + self.private_address.replace(".", "-")
        identity = {
            "instance-id": self.instance_id,
            "local-hostname": hostname,
            "public-keys": public_keys,
        }
        self.seed.mkdir(parents=True)
        (self.seed / "meta-data").write_text(json.dumps(identity))
        (self.seed / "user-data").write_bytes(user_data)
        if user := images.users.get(ami_id):
            (self.seed / "vendor-data").write_text(f"#cloud-config\nuser: {{name: {user}}}")
        network.attach(self.instance_id, self.private_address)
        self.metadata_service = metadata.Service(self.instance_id)
        # podman's default limits can be above what the host lets it set.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        run(
            *PODMAN,
            "create",
            f"--name={self.name}",
            f"--label={NAME}",
            f"--hostname={hostname}",
            f"--add-host={hostname}:{self.private_address}",
            f"--network=ns:{network.namespace(self.instance_id)}",
            f"--dns={network.GATEWAY}",
            "--dns-search=.",
            "--http-proxy=false",
            "--systemd=always",
            # With SYS_ADMIN and the host's cgroup namespace, systemd remounts the host's cgroups.
            "--cgroupns=private",
            "--cap-add=SYS_ADMIN,SYS_BOOT,AUDIT_WRITE",
            f"--ulimit=nofile={files}:{files}",
            f"--ulimit=nproc={MAX_PROCESSES}:{MAX_PROCESSES}",
            f"--volume={self.seed}:/var/lib/cloud/seed/nocloud:ro",
            *([f"--device={disks.attach(self.instance_id)}:{disks.DEVICE}"] if disk else []),
            *([f"--tmpfs=/opt:exec,notmpcopyup,mode=755,size={room}m"] if room else []),
            "--pull=never",
            images.for_ami(ami_id),
            *("sh", "-c", INIT),
        )

    def start(self, public_address: str | None) -> None:
        self.public_address = public_address
        if public_address:
            network.publish(self.instance_id, self.private_address, public_address)
        run(*PODMAN, "start", self.name)

    def wait(self) -> bool:
        """Wait until the container ends, and say whether it asked to be rebooted."""
        # `podman wait` polls, which on 32 nodes takes a tenth of a core.
        pid = run(*PODMAN, "inspect", "--format={{.State.Pid}}", self.name, check=False)
        with suppress(OSError, ValueError), os.fdopen(os.pidfd_open(int(pid))) as init:
            connection.wait([init.fileno()])
        return run(*PODMAN, "wait", self.name, check=False).strip() == str(REBOOT_EXIT)

    def admit(self, rules: list[str]) -> None:
        filters.admit(self.instance_id, rules)

    def freeze(self) -> None:
        if not self.frozen:
            run(*PODMAN, "pause", self.name)
            self.frozen = True

    def thaw(self) -> None:
        if self.frozen:
            self.frozen = False
            run(*PODMAN, "unpause", self.name)

    def make_room(self) -> None:
        run(*PODMAN, "exec", self.name, "mount", "-o", "remount,size=50%", "/opt", check=False)

    def stop(self, grace: int = 30) -> None:
        self.thaw()
        run(*PODMAN, "stop", "--ignore", f"--time={grace}", self.name)
        self._withdraw()

    def unplug(self) -> None:
        self.stop(grace=0)
        network.detach(self.instance_id)

    def remove(self) -> None:
        if service := self.metadata_service:
            self.metadata_service = None
            service.close()
        # podman would delete the files under its storage lock, and so hold up every other node.
        disk = run(
            *PODMAN, "inspect", "--format={{.GraphDriver.Data.UpperDir}}", self.name, check=False
        )
        if disk.startswith("/"):
            run("rm", "-rf", "--one-file-system", disk.strip(), check=False)
        run(*PODMAN, "rm", "--force", "--ignore", "--time=0", self.name)
        disks.remove(self.instance_id)
        shutil.rmtree(self.seed, ignore_errors=True)

    def capture(self, ami_id: str) -> None:
        run(*PODMAN, "commit", self.name, images.captured(ami_id))

    def _withdraw(self) -> None:
        if self.public_address:
            network.withdraw(self.public_address)
            self.public_address = None


def remove_all() -> None:
    if ids := run(*PODMAN, "ps", "--all", "--quiet", f"--filter=label={NAME}").split():
        run(*PODMAN, "unpause", *ids, check=False)
        run(*PODMAN, "rm", "--force", "--time=0", *ids)
    disks.remove()
    shutil.rmtree(RUN_DIR / "seeds", ignore_errors=True)
