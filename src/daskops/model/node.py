"""The machines of a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from daskops.model.errors import InputError

Role = Literal["head", "worker"]
DEFAULT_GROUP = "default"


@dataclass(frozen=True)
class Node:
    """A machine, as EC2's tags or an `instances:` entry describe it."""

    id: str
    number: int
    role: Role
    group: str | None
    user: str
    address: str | None
    private_address: str | None = None
    port: int | None = 22  # None: that of the user's SSH configuration
    key: Path | None = None
    state: str = "running"  # in EC2's words
    state_reason: str = ""
    instance_type: str | None = None
    local: bool = False  # this very machine, which needs no SSH
    spot: bool = False
    gpus: int = 0  # those that daskops uses
    launched: datetime | None = None  # None for a machine that daskops did not launch

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    def is_called(self, label: str) -> bool:
        return bool(label) and label in (self.name, str(self.number), self.id)

    @property
    def alive(self) -> bool:
        return self.state not in ("shutting-down", "terminated")

    @property
    def off(self) -> bool:
        return self.state in ("stopping", "stopped")

    @property
    def billed(self) -> bool:
        return self.launched is not None and self.state in ("pending", "running")


@dataclass(frozen=True)
class Host:
    """What logging in to a node showed, and so where daskops lives on it."""

    platform: str  # conda's name for it
    cores: int
    python: str
    address: str  # where other nodes find it
    login: str
    home: str
    become: Literal["sudo", "su"] | None  # None: everything runs as the login user
    boot: Literal["systemd", "cron", "none"]
    needrestart: bool
    prefix: str
    node_dir: str
    cluster_name: str  # of the cluster already installed there, if any
    cluster_id: str
    revision: int  # of the spec that a head holds
    service_files: str  # a digest of daskops's own, as last installed. Empty before release 0.3.2.
    inputs: str  # a digest of its last good run's roles and variables, unless plainly damaged since
    has_software: bool  # an environment, as an image may bring one
    has_environment: bool  # without one, no service of Dask's has ever run
    boot_id: str
    watchdog: dict[str, Any]  # what it last reported, if it is running

    @property
    def service_user(self) -> str:
        return "daskops" if self.become else self.login

    @property
    def workdir(self) -> str:
        return "/home/daskops" if self.become else f"{self.home}/daskops-notebooks"


def pick(nodes: Sequence[Node], label: str) -> Node:
    """The node that `node-3`, `3` or an instance id stands for."""
    found = [node for node in nodes if node.is_called(label)]
    if len(found) > 1:
        ids = ", ".join(node.id for node in found)
        raise InputError(f"{label} is ambiguous. Name one of these instead: {ids}")
    if not found:
        names = ", ".join(node.name for node in nodes)
        raise InputError(f"The cluster has no node {label!r}. Its nodes are: {names}")
    return found[0]
