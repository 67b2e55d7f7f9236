"""`stop` and `start`."""

from datetime import UTC, datetime

from daskops.model.errors import DaskopsError, Declined
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report, Row, Status, count
from daskops.pipeline import operation, record, restarts, services, shutdown, turns
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.locking import Locking
from daskops.pipeline.operation import Call
from daskops.pipeline.plan import plan
from daskops.pipeline.reach import BOOT_SECONDS, Reach
from daskops.spec.load import Request
from daskops.state import store

NOT_OURS = "It never switches those on or off."


def stop(request: Request, observer: Observer) -> Report:
    """Like `destroy`, this needs only AWS credentials."""
    with opened(request, observer, exclusive=True) as cluster, turns.if_possible(cluster) as reach:
        if cluster.fleet:
            cluster.fleet.replay()
        fleet = cluster.require_fleet(NOT_OURS)
        nodes = cluster.nodes
        spot = [node for node in nodes if node.spot]
        _confirm_stop(cluster, reach, spot)
        running = [node for node in nodes if not node.spot]  # a listing of `stopped` can be stale
        for node in [*running, *spot]:
            observer.step(node.name, "terminating" if node.spot else "stopping")
        refused = fleet.switch("terminate", spot) | fleet.switch("stop", running)
        cluster.track()
        report = Report(cluster.name, [])
        stopped = fleet.settled([node for node in running if node.id not in refused], "stopped")
        for node in nodes:
            now = next((each for each in stopped if each.id == node.id), node)
            row = Row.of(now)
            row.status = Status.STOPPED if now.alive and not node.spot else Status.REMOVED
            if node.id in refused or (row.status is Status.STOPPED and now.state != "stopped"):
                row.fail(Cause("ec2", refused.get(node.id, f"the instance is still {now.state}")))
            report.rows.append(row)
        cluster.track()
        if failed := sum(row.error is not None for row in report.rows):
            report.problem = f"{failed} of {count(len(nodes), 'node')} not stopped"
        return report


def _confirm_stop(cluster: Cluster, reach: Reach, spot: list[Node]) -> None:
    lines = []
    if spot:
        lines.append("Spot instances cannot stop, so this terminates these, with their disks:")
        lines += [f"  {node.name}  {node.id}  {node.instance_type}" for node in spot]
    if lost := _at_work(cluster, reach):
        lines.append(f"Stopping loses {lost}.")
    if lines:
        cluster.observer.confirm("\n".join([*lines, f"Stop {cluster.name}?"]))


def _at_work(cluster: Cluster, reach: Reach) -> str:
    if cluster.head is None or cluster.head.state != "running":
        return ""
    try:
        cluster.check_keys()
        head = reach.to(cluster.head)
        jobs = [e for e in head.host.watchdog.get("busy", []) if "CPU" in e or "job" in e]
        lost = services.losses(cluster.spec, head)
        return ", ".join(filter(None, [lost, *(f"work ({each})" for each in jobs)]))
    except DaskopsError:  # which must not keep a user from ending the bill
        never_ran = cluster.applied and cluster.folder.read(store.LOCKS) is None
        return "" if never_ran else "whatever is running, which the head does not say"


def start(call: Call) -> Report:
    """Services come back by themselves, so only a node that has missed a change is provisioned."""
    with operation.begin(call) as op:
        cluster = op.cluster
        cluster.require_fleet(NOT_OURS)
        if cluster.head is None:
            raise DaskopsError(f"{cluster.name} has no head. `daskops repair` makes a new one.")
        # A killed `start` leaves nodes that are running, and still booting.
        op.reach.booting |= {node.id: BOOT_SECONDS for node in cluster.nodes if _just_started(node)}
        if cluster.applied is None:
            op.start([node for node in [cluster.head] if node.off])
            op.head()
        record.require(cluster)
        agreed = _confirm_launches(cluster)
        op.start([node for node in cluster.nodes if node.off])
        op.reach.start(cluster.nodes)
        planned = plan(cluster.spec, cluster.nodes).launches
        if (head := op.head()) is None:
            return op.provisioning.head_failure() or op.provisioning.report()
        if plan(cluster.spec, cluster.nodes).launches != planned:  # the head knew better
            agreed = _confirm_launches(cluster)
        locking = Locking(cluster, call.client, keep=True)
        due = restarts.unprovisioned(cluster, locking, head)
        due += restarts.behind(cluster, locking, head)
        restarts.confirm(cluster, locking, head, [])
        launches = plan(cluster.spec, cluster.nodes).launches if agreed else ()
        due += op.launch(op.prepare(launches, locking))
        report = op.provisioning.run(locking, due, visit=cluster.nodes)
        shutdown.announce(cluster, report)
        return report


def _just_started(node: Node) -> bool:
    since = datetime.now(UTC) - (node.launched or datetime.min.replace(tzinfo=UTC))
    return not node.off and since.total_seconds() < BOOT_SECONDS


def _confirm_launches(cluster: Cluster) -> bool:
    lines = [f"  {each}" for each in plan(cluster.spec, cluster.nodes).launches]
    try:
        if lines:
            heading = "These have no instance, as spot nodes do not outlast a stop:"
            cluster.observer.confirm("\n".join([heading, *lines, "Launch them again?"]))
    except Declined:
        return False
    return True
