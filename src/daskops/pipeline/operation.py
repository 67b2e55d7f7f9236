"""The steps that every command which changes a cluster is made of."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from daskops.ec2 import hardware
from daskops.environment.client import Client
from daskops.model.errors import InputError
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.pipeline import locking as locks
from daskops.pipeline import record, rivals, turns
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.launching import Launcher
from daskops.pipeline.locking import Locking
from daskops.pipeline.plan import Launch
from daskops.pipeline.provisioning import Provisioning
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.spec.load import Request
from daskops.ssh.connection import Connection


@dataclass(frozen=True)
class Call:
    """Who asks for a change to which cluster."""

    request: Request
    observer: Observer
    client: Client
    seconds: float = 900  # for each step of each node


@dataclass
class Operation:
    cluster: Cluster
    client: Client
    reach: Reach
    provisioning: Provisioning
    looking: bool = False
    trouble: str = "the cluster has no head"  # why `head` gave nothing

    def head(self) -> Connection | None:
        """The head, if there is one and it answers. The spec may change here, to the head's."""
        if (node := self.cluster.head) is None:
            return None
        cluster, reach = self.cluster, self.reach
        try:
            connection = reach.to(node) if self.looking else turns.take(cluster, reach, node)
        except NodeFailure as failure:
            self.trouble = str(failure)
            return None
        record.adopt(self.cluster, connection)
        return connection

    def start(self, nodes: Sequence[Node]) -> None:
        """AWS's refusal of one node stops no other."""
        if self.cluster.fleet is None or not nodes:
            return
        refused = self.cluster.fleet.switch("start", nodes)
        self.cluster.track()
        self.cluster.observer.started([node for node in nodes if node.id not in refused])
        for node in nodes:
            if node.id in refused:
                self.provisioning.notes.append(f"{node.name} did not start. {refused[node.id]}")
            else:
                self.reach.expect_boot(node)

    def prepare(self, launches: Sequence[Launch], locking: Locking) -> Launcher | None:
        """Look up and solve what these launches need, so that what cannot work costs nothing."""
        cluster = self.cluster
        if cluster.fleet is None or not launches:
            return None
        launcher = Launcher(cluster, cluster.fleet, tuple(launches))
        for kind, image in sorted(launcher.images, key=lambda each: each[0]):
            fits = image.holds == locks.holds(locking.locks)
            if image.holds and not fits:
                cluster.observer.say(
                    f"The image {cluster.spec.image} is stale: it holds another environment, so "
                    f"the nodes will build this one. `daskops bake {cluster.spec.image}` renews it."
                )
            # A new head brings a fitting image's lock with it.
            if not fits or cluster.head or locking.before:
                locking.lock(hardware.PLATFORMS[kind])
        return launcher

    def launch(self, launcher: Launcher | None) -> list[Node]:
        """Return the new nodes. What AWS refused goes into the report."""
        fleet = self.cluster.fleet
        before = set(fleet.launched_here) if fleet else set()
        try:
            self.provisioning.refusals |= launcher.launch_all() if launcher else {}
        finally:
            ours = fleet.launched_here - before if fleet else set()
            new = [node for node in self.cluster.nodes if node.id in ours]
            self.cluster.observer.launched(new)
        return new


@contextlib.contextmanager
def begin(
    call: Call,
    *,
    applying: bool = False,
    check: bool = False,
    looking: bool = False,
    new: bool = False,
) -> Iterator[Operation]:
    """Take the cluster's turn, and finish any launch that a killed command left in doubt."""
    looking |= check
    with (
        opened(call.request, call.observer, applying=applying, exclusive=True) as cluster,
        Reach(cluster, call.seconds, hold=not looking) as reach,
    ):
        if cluster.fleet and not looking:
            cluster.fleet.replay()
            cluster.track()
        if new and cluster.nodes:
            raise InputError(
                f"A cluster named {cluster.name} exists. Attach to it with "
                f"EC2Cluster.from_name({cluster.name!r}), or choose another name."
            )
        if new:  # an earlier cluster's settings must not carry over
            cluster.folder.delete()
            cluster.read_spec()
        if not looking:
            (rivals.settle if applying else rivals.refuse)(cluster)
        cluster.check_keys()
        if cluster.nodes and not looking:
            cluster.admit_caller()
        provisioning = Provisioning(cluster, reach, call.seconds, check)
        yield Operation(cluster, call.client, reach, provisioning, looking)
