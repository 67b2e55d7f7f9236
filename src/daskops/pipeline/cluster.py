"""Finding the cluster that a command is about."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from daskops.ec2 import access, discovery
from daskops.ec2.tags import Label
from daskops.model.errors import DaskopsError, InputError, NoSuchCluster
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.locate import locate
from daskops.spec import layers, load
from daskops.spec.layers import Raw
from daskops.spec.load import Request
from daskops.spec.schema import Spec
from daskops.ssh import keys, login
from daskops.ssh.login import Login
from daskops.state import store
from daskops.state.store import Store

# A command that only looks at a cluster takes no more than these from edits to the file.
ACCESS_KEYS = ("name", "region", "owner", "ssh", "instances")


@dataclass
class Cluster:
    request: Request
    observer: Observer
    folder: Store
    fleet: Fleet | None  # None for existing machines
    applying: bool  # whether edits to the file take effect
    raw: Raw = field(init=False)
    spec: Spec = field(init=False)
    applied: Spec | None = field(init=False)
    seen: Raw | None = field(init=False)  # the file, as far as `raw` has taken it in
    roles: dict[str, Any] = field(init=False)  # the files of the user's own

    @property
    def name(self) -> str:
        return self.folder.place.name

    @property
    def id(self) -> str:
        return (self.folder.read(store.ID) or "").strip()

    @property
    def nodes(self) -> list[Node]:
        return self.fleet.nodes if self.fleet else load.machines(self.spec)

    @property
    def head(self) -> Node | None:
        heads = [node for node in self.nodes if node.role == "head"]
        if self.fleet and heads[1:]:  # another machine has launched one too
            ours = {each.node.id for each in self.fleet.instances if each.cluster_id == self.id}
            heads.sort(key=lambda node: node.id not in ours)
        return heads[0] if heads else None

    def login(self, node: Node, control_path: Path | None = None) -> Login:
        user = (self.fleet and self.spec.ssh.user) or node.user
        return Login(replace(node, user=user), self.spec.ssh, self.folder, control_path)

    def track(self) -> None:
        self.observer.track(self.name, self.nodes, self.fleet.in_doubt if self.fleet else 0)

    def refresh(self) -> None:
        if self.fleet:
            self.fleet.refresh()
            self.track()

    def forget_if_replaced(self) -> None:
        """Drop the record of a cluster that has made way for another machine's of that name."""
        assert self.fleet
        ids = self.fleet.cluster_ids
        if ids and self.id and self.id not in ids and not self.fleet.in_doubt:
            self.folder.delete()

    def read_spec(self) -> None:
        stored = self.folder.load(store.APPLIED) or {}
        self.roles = (self.folder.load(store.ROLES) or {}).get("roles", {})
        self.applied = self.request.validate(stored["spec"]) if stored else None
        self.raw = self.request.raw(stored.get("spec"), stored.get("file"))
        self.seen = self.request.file.data if self.request.file else None
        if stored and not self.applying:
            self.seen = stored["file"]
            self.raw = stored["spec"] | {k: self.raw[k] for k in ACCESS_KEYS if k in self.raw}
        self.spec = self.request.validate(self.raw)

    def amend(self, settings: Raw) -> None:
        """Add to the spec what daskops has chosen, so that it is stored and stays the same."""
        self.raw = layers.overlay(self.raw, settings)
        self.spec = self.request.validate(self.raw)

    def require_nodes(self) -> None:
        if not self.nodes:
            raise self.not_found()

    def require_fleet(self, instead: str) -> Fleet:
        """`instead` is the advice for machines that daskops did not launch."""
        if self.fleet is None:
            raise InputError(f"{self.name} runs on machines that daskops did not launch. {instead}")
        self.require_nodes()
        return self.fleet

    def not_found(self) -> NoSuchCluster:
        if self.spec.local:
            return NoSuchCluster(f"There is no cluster named {self.name} on this machine.")
        if self.fleet is None:
            return NoSuchCluster(
                f"None of the machines in {self.request.path} holds a cluster named {self.name}. "
                "EC2 was not asked: for a cluster there, pass --region."
            )
        where, label = self.fleet.account, self.fleet.label
        hints = [
            f" {each.owner} has one: to use it, pass --owner {each.owner}."
            for each in discovery.clusters(where)
            if each.name == self.name and each.owner != label.owner
        ]
        hints += [
            f" This machine set one up in account {place.account}, region {place.region}."
            for place in (each.place for each in store.known(self.name))
            if place.account and (place.account, place.region) != (where.number, where.region)
        ]
        text = f"There is no cluster named {self.name} of {label.owner}'s in {where}."
        return NoSuchCluster(text + "".join(hints))

    def check_keys(self) -> None:
        if self.spec.local:
            return
        login.require_ssh()
        for key in {self.login(node).key for node in self.nodes}:
            if key:
                keys.check(key)
            elif self.fleet:
                raise DaskopsError(
                    f"This machine does not have the SSH key of {self.name}, which was kept in "
                    "the state folder that launched it. `daskops share` there shows it. Copy it "
                    f"here and pass --key PATH, or run `daskops destroy --name {self.name}`."
                )

    def launched_with_another_key(self, node: Node) -> bool:
        pairs = (
            [i.key_pair for i in self.fleet.instances if i.node.id == node.id] if self.fleet else []
        )
        with contextlib.suppress(InputError):
            if pairs and (key := self.login(node).key):
                return access.stands_for_another_key(pairs[0], keys.public(key))
        return False

    def ssh_sources(self, inside: str | None = None) -> dict[str, list[str]]:
        """`inside` is an address of the cluster's network, for when it has no nodes yet."""
        network = self.spec.network
        if self.spec.ssh.through_ssm:  # which needs no open port
            return {access.LISTED: list(network.allow_from)}
        inside = next((node.private_address for node in self.nodes if node.private_address), inside)
        toward = None if network.public_ip else inside
        return access.ssh_sources(network.allow_from, store.machine_id(), toward)

    def admit_caller(self, withdraw: bool = False) -> None:
        """Keep the firewall open to this machine, whose address may have changed.

        Ranges that the spec no longer lists go only with `withdraw`, once that spec is applied.
        """
        listed = self.spec.network.allow_from
        if (
            self.fleet is None
            or self.spec.network.security_groups
            or (listed and not self.applying)
        ):
            return
        try:
            sources = self.ssh_sources()
            if not withdraw and not listed:
                del sources[access.LISTED]
            for group in access.groups(self.fleet.account, self.fleet.label):
                access.open_to(self.fleet.account, group, sources, revoke=withdraw or not listed)
        except DaskopsError as error:
            self.observer.say(f"The firewall stays as it is. {error}")


@contextlib.contextmanager
def opened(
    request: Request, observer: Observer, *, applying: bool = False, exclusive: bool = False
) -> Iterator[Cluster]:
    """The cluster as it is now. It need not exist."""
    folder, where = locate(request, changing=exclusive)
    with folder.turn(observer) if exclusive else contextlib.nullcontext():
        label = Label(folder.place.name, folder.place.owner)
        fleet = Fleet(where, label, folder) if where else None
        cluster = Cluster(request, observer, folder, fleet, applying)
        if fleet:
            fleet.refresh()
            cluster.forget_if_replaced()
        cluster.read_spec()
        cluster.track()
        yield cluster
