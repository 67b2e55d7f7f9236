"""From a list of nodes to a report: reach, converge, verify."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from daskops.ec2 import images
from daskops.model.errors import DaskopsError
from daskops.model.node import Node
from daskops.model.report import Cause, Report, Row, Status
from daskops.pipeline import record, reporting, restarts, rivals, services, turns, waves
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.pipeline.reach import NodeFailure, Reach, why_gone, why_off
from daskops.pipeline.verify import Verification
from daskops.ssh.connection import Command, Connection

CHECK_SECONDS = 8


@dataclass
class Provisioning:
    """One command's rows. A second run changes only those of the nodes that it takes up again."""

    cluster: Cluster
    reach: Reach
    seconds: float
    check: bool = False
    rows: dict[str, Row] = field(default_factory=dict)
    refusals: dict[str | None, Cause] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    verification: Verification | None = None
    skip: Sequence[str] = ()  # parts of the playbooks. With any, no node can be ready.
    force: bool = False

    def run(self, locking: Locking, targets: Sequence[Node], visit: Sequence[Node] = ()) -> Report:
        """Converge `targets`, log in to those to `visit`, and leave the rest to the scheduler."""
        rivals.refuse(self.cluster)
        alive = {node.id for node in self.cluster.nodes}  # EC2 may have taken one meanwhile
        targets = [node for node in targets if node.id in alive]
        wanted = [*targets, *(node for node in visit if node.id in alive)]
        self._renew(node.id for node in wanted)
        for node in wanted:
            self.rows.setdefault(node.id, Row.of(node))
        self.reach.start(wanted)
        if (head := self._head()) is None:
            return self.report()
        if record.is_behind(self.cluster, head):
            raise DaskopsError(f"Another machine has just changed {self.cluster.name}. Try again.")
        attempts = self.reach.start(wanted)
        with contextlib.closing(services.EarlyAgent(head)) as early:
            if head.host.inputs and not (self.force or self.skip):  # it may well need no playbook
                early.start()
            self._converge(locking, head, targets, early.start)
            if self.skip and not any(row.error for row in self.rows.values()):
                return self.unfinished()
            if not (self.skip or self.rows[head.login.node.id].error):
                self._verify(head, attempts, targets, early.command)
        return self.report()

    def head_failure(self) -> Report | None:
        """The report, if the head cannot be used."""
        self._renew(node.id for node in self.cluster.nodes)
        return None if self._head() else self.report()

    def unfinished(self) -> Report:
        """The report of a run that was asked to stop short of a cluster that computes."""
        self._renew(())
        if self.refusals:
            return self.report()
        note = "Dask is not running, as was asked. `daskops provision` sets it up."
        return Report(self.cluster.name, list(self.rows.values()), notes=[*self.notes, note])

    def report(self) -> Report:
        report = reporting.finish(
            self.cluster, self.rows, self.verification, self.refusals, self.notes
        )
        report.drift = self.check and any(row.changes for row in report.rows)
        return report

    def _renew(self, again: Iterable[str]) -> None:
        earlier, self.verification = self.rows, None
        for node_id in again:
            earlier.pop(node_id, None)
        for row in earlier.values():
            row.status = Status.PENDING if row.status is Status.READY else row.status
        self.rows = reporting.rows(self.cluster) | earlier
        for node in self.cluster.fleet.stillborn if self.cluster.fleet else ():
            self.rows[node.id] = Row.of(node)
            self.rows[node.id].fail(Cause("ec2", why_gone(node)))
        for node in self.cluster.nodes:
            if node.off and node.id not in self.reach.booting:
                self.rows[node.id].fail(Cause("ec2", why_off(node)), Status.STOPPED)

    def _head(self) -> Connection | None:
        if (node := self.cluster.head) is None:
            return None
        row = self.rows.setdefault(node.id, Row.of(node))
        if not self.check:
            with contextlib.suppress(NodeFailure):  # which its row is about to get
                turns.take(self.cluster, self.reach, node)
        return waves.admit(self.cluster, self.reach.start([node])[node.id], row)

    def _verify(
        self,
        head: Connection,
        attempts: dict[str, Future[Connection]],
        targets: Sequence[Node],
        agent: Command | None,
    ) -> None:
        for node_id in attempts.keys() - {node.id for node in targets}:
            waves.admit(self.cluster, attempts[node_id], self.rows[node_id])
        unvisited = self.rows.keys() - attempts.keys() - {head.login.node.id}
        seconds = CHECK_SECONDS if self.check else self.seconds
        self.verification = Verification(
            self.cluster, self.reach, head, self.rows, seconds, unvisited, agent
        )
        self.verification.run()

    def _converge(
        self,
        locking: Locking,
        head: Connection,
        targets: Sequence[Node],
        on_dask: Callable[[], None],
    ) -> None:
        cluster = self.cluster
        if locking.before is None and cluster.fleet and cluster.spec.image not in images.STOCK:
            locking.take_from_image(head)
        converging = waves.Waves(
            cluster, locking, self.rows, self.seconds, self.check, self.skip, self.force, on_dask
        )
        try:
            converging.run(self.reach, head, targets)
        finally:
            if targets and not (self.check or self.skip):
                locking.save(in_use=head in converging.converged)
                restarts.remember(cluster, locking, converging.converged)
        self.notes += converging.notes
        self.notes += [
            f"{each.login.node.name} has neither root nor cron: provision it after a reboot."
            for each in converging.converged
            if each.host.boot == "none" and not each.login.node.local
        ]
