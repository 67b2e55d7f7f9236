"""From a list of nodes to a report: reach, converge, verify."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from daskops.ec2 import images
from daskops.model.node import Node
from daskops.model.report import Cause, Report, Row
from daskops.pipeline import reporting, restarts, waves
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.pipeline.reach import Reach
from daskops.pipeline.verify import Verification
from daskops.ssh.connection import Connection

CHECK_SECONDS = 8


@dataclass
class Provisioning:
    cluster: Cluster
    reach: Reach
    seconds: float
    check: bool
    refusals: dict[str | None, Cause] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def head_failure(self) -> Report | None:
        """The report, if the head cannot be used."""
        rows = reporting.rows(self.cluster)
        return None if self._head(rows) else self._finish(rows, None)

    def run(self, locking: Locking, only: Sequence[Node]) -> Report:
        cluster, rows = self.cluster, reporting.rows(self.cluster)
        attempts = self.reach.start(cluster.nodes)
        if (head := self._head(rows)) is None:
            return self._finish(rows, None)
        if locking.before is None and cluster.fleet and cluster.spec.image not in images.STOCK:
            locking.take_from_image(head)
        workers = [node for node in cluster.nodes if node.role == "worker"]
        chosen = [node for node in workers if node in only or not only]
        converging = waves.Waves(cluster, locking, rows, self.seconds, self.check)
        try:
            converging.run(self.reach, head, chosen)
        finally:
            if not self.check:
                locking.save(in_use=head in converging.converged)
                restarts.remember(cluster, locking, converging.converged)
        self.notes += converging.notes
        self.notes += [
            f"{each.login.node.name} has neither root nor cron: provision it after a reboot."
            for each in converging.converged
            if each.host.boot == "none"
        ]
        if rows[head.login.node.id].error:
            return self._finish(rows, None)
        for node in set(workers) - set(chosen):
            waves.admit(cluster, attempts[node.id], rows[node.id])
        seconds = CHECK_SECONDS if self.check else self.seconds
        verification = Verification(cluster, self.reach, head, rows, seconds)
        verification.run()
        return self._finish(rows, verification)

    def _head(self, rows: dict[str, Row]) -> Connection | None:
        if (node := self.cluster.head) is None:
            return None
        return waves.admit(self.cluster, self.reach.start([node])[node.id], rows[node.id])

    def _finish(self, rows: dict[str, Row], verification: Verification | None) -> Report:
        report = reporting.finish(self.cluster, rows, verification, self.refusals, self.notes)
        report.drift = self.check and any(row.changes for row in report.rows)
        return report
