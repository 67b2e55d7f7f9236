"""Looking at a cluster without changing it."""

import contextlib
from collections.abc import Iterator

from daskops.model.errors import DaskopsError
from daskops.model.node import pick
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report
from daskops.pipeline import record, reporting, shutdown, waves
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.pipeline.verify import Verification
from daskops.spec.load import Request
from daskops.ssh.connection import Connection

REACH_SECONDS, GRACE_SECONDS = 10, 2
VERIFY_SECONDS = 6


@contextlib.contextmanager
def visiting(
    request: Request, observer: Observer, hold: bool = False
) -> Iterator[tuple[Cluster, Reach]]:
    with opened(request, observer) as cluster:
        cluster.require_nodes()
        cluster.check_keys()
        if not all(node.off for node in cluster.nodes):
            cluster.admit_caller()
        with Reach(cluster, REACH_SECONDS, GRACE_SECONDS, hold) as reach:
            yield cluster, reach


def status(request: Request, observer: Observer) -> Report:
    with visiting(request, observer) as (cluster, reach):
        attempts, node = reach.start(cluster.nodes), cluster.head
        if node:
            with contextlib.suppress(NodeFailure):
                record.adopt(cluster, reach.to(node))
        rows = reporting.rows(cluster)
        reached = {i: waves.admit(cluster, attempts[i], row) for i, row in rows.items()}
        for node_id, connection in reached.items():
            if connection and not connection.host.cluster_id:
                rows[node_id].fail(Cause("provision", "it has not been provisioned"))
        verification = None
        if node and (head := reached[node.id]) and not rows[node.id].error:
            verification = Verification(cluster, reach, head, rows, VERIFY_SECONDS)
            verification.run()
        report = reporting.finish(cluster, rows, verification)
        if verification:
            shutdown.explain(cluster, report, verification.head.host.watchdog)
        return report


def find_node(
    request: Request, observer: Observer, label: str | None
) -> tuple[Cluster, Connection]:
    """A node, by default the head, that has just answered. The connection is closed."""
    with visiting(request, observer) as (cluster, reach):
        node = pick(cluster.nodes, label) if label else cluster.head
        if node is None:
            raise DaskopsError(f"{cluster.name} has no head. `daskops repair` makes a new one.")
        connection = reach.to(node)
        if node.role == "head":
            record.adopt(cluster, connection)
        return cluster, connection
