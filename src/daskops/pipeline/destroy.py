"""`destroy`: terminate what daskops launched, or clean the machines that it did not."""

from daskops.converge import inventory
from daskops.converge.runner import Run
from daskops.ec2 import iam, teardown
from daskops.ec2.account import AwsError
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report, Row, Status, count
from daskops.pipeline import notebooks, turns, variables
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.spec import load
from daskops.spec.load import Request
from daskops.spec.schema import Machine
from daskops.ssh.connection import Connection
from daskops.state import store

SECONDS = 600


def destroy(request: Request, observer: Observer, only_id: str | None = None) -> Report:
    """With `only_id`, a later cluster of the same name is left alone."""
    with opened(request, observer, exclusive=True) as cluster:
        if only_id not in (None, cluster.id):
            raise cluster.not_found()
        if only_id and cluster.fleet and cluster.fleet.cluster_ids - {only_id}:
            return _withdraw(cluster, cluster.fleet)
        if cluster.fleet:
            with turns.if_possible(cluster) as reach:
                report = _terminate(cluster, cluster.fleet, reach)
        else:
            report = _clean(cluster)
        if report.problem is None:
            cluster.folder.delete()
        return report


def remove_instances(cluster: Cluster, fleet: Fleet) -> dict[str, str]:
    """Return what is left of the cluster in AWS, each with the reason."""
    left = {}
    try:
        fleet.replay()  # the one way to learn the ids of instances that are not listed yet
    except AwsError as error:
        left["a launch that may have gone through"] = str(error)

    def terminated(ids: set[str]) -> None:
        fleet.note_terminated(ids)
        cluster.track()

    known = {node.id for node in cluster.nodes}
    left |= teardown.Teardown(fleet.account, fleet.label, known, terminated).run(SECONDS)
    cluster.refresh()
    return left


def _withdraw(cluster: Cluster, fleet: Fleet) -> Report:
    """Terminate this machine's share of a cluster that another has launched too."""
    fleet.replay()
    ours = [i.node for i in fleet.instances if i.node.alive and i.cluster_id == cluster.id]
    refused = fleet.switch("terminate", ours)
    cluster.track()
    return Report(cluster.name, [], problem=" ".join(refused.values()) or None)


def _terminate(cluster: Cluster, fleet: Fleet, reach: Reach) -> Report:
    nodes, observer = cluster.nodes, cluster.observer
    others = teardown.leftovers(fleet.account, fleet.label)
    expected = bool(cluster.applied and cluster.applied.buckets)
    expected |= any("/daskops/" in each.profile for each in fleet.instances if each.node.alive)
    if not (nodes or others or expected or fleet.in_doubt):
        error = cluster.not_found()
        cluster.folder.delete()
        raise error
    heads = [node for node in nodes if node.role == "head"]
    notes = [note for head in heads for note in notebooks.rescue(cluster, reach, head)]
    lines = [f"  {node.name}  {node.role}  {node.id}  {node.instance_type}" for node in nodes]
    lines += [f"  {each.kind} {each.id}" for each in others if each.kind != "volume"]
    what = f"{count(len(nodes), 'instance')}, with their disks" if nodes else "what is left"
    whose = "" if fleet.label.owner == fleet.account.caller else f"{fleet.label.owner}'s cluster "
    heading = f"This destroys {whose}{cluster.name} in {fleet.account}: {what}."
    observer.confirm("\n".join([heading, *lines, *notes, "Destroy it?"]))
    for node in nodes:
        observer.step(node.name, "terminating")
    left = remove_instances(cluster, fleet)
    if (expected or cluster.applied is None) and (trouble := _delete_roles(fleet)) and expected:
        left["its IAM role"] = trouble
    report = Report(cluster.name, [Row.of(node) for node in nodes], notes=notes)
    for row in report.rows:
        row.status = Status.REMOVED
        if row.instance_id in left:
            row.fail(Cause("terminate", left[row.instance_id]))
    if left:
        report.problem = "Not deleted: " + "; ".join(f"{k} ({why})" for k, why in left.items())
    return report


def _delete_roles(fleet: Fleet) -> str | None:
    """Return what went wrong. This comes last, so that IAM never keeps instances running."""
    try:
        for name in iam.roles(fleet.account, fleet.label):
            iam.delete(fleet.account, name)
    except AwsError as error:
        return str(error)
    return None


def _clean(cluster: Cluster) -> Report:
    cluster.check_keys()
    nodes = _every_machine(cluster)
    rows = {node.id: Row.of(node) for node in nodes}
    with turns.if_possible(cluster) as reach:
        ours: dict[str, Connection] = {}
        for node_id, attempt in reach.start(nodes).items():
            try:
                host = attempt.result().host
            except NodeFailure as failure:
                rows[node_id].fail(failure.cause, failure.status)
                continue
            rows[node_id].status = Status.REMOVED
            # A machine with no mark may hold part of an installation that was interrupted.
            if host.cluster_name == cluster.name or (cluster.applied and not host.cluster_name):
                ours[node_id] = attempt.result()
        if not ours and not any(row.error for row in rows.values()):
            raise cluster.not_found()
        notes = notebooks.rescue(cluster, reach, nodes[0]) if nodes[0].id in ours else []
        if ours:
            names = ", ".join(str(rows[node_id].address) for node_id in ours)
            heading = f"This removes daskops's services and files from {names}. The machines stay."
            cluster.observer.confirm("\n".join([heading, *notes, "Remove them?"]))
            hosts = {i: inventory.entry(c.login, variables.layout(c.host)) for i, c in ours.items()}
            run = Run("remove.yml", hosts, cluster.folder.subfolder("runs"), SECONDS)
            for node_id, outcome in run.outcomes().items():
                rows[node_id].tasks = outcome.tasks
                if outcome.error:
                    rows[node_id].fail(outcome.error)
    if ids := [node.id for node in nodes if node.id.startswith("i-")]:
        notes.append(
            "daskops did not launch these instances, so they still run, and are billed. To end "
            f"them: aws ec2 terminate-instances --instance-ids {' '.join(ids)}"
        )
    report = Report(cluster.name, list(rows.values()), notes=notes)
    if failed := sum(row.error is not None for row in report.rows):
        report.problem = f"{failed} of {count(len(rows), 'machine')} not cleaned"
    return report


def _every_machine(cluster: Cluster) -> list[Node]:
    """Those in the file, then those that used to be."""
    listed = {f"{each.ip}:{each.port}": each for each in cluster.spec.instances or []}
    earlier = (cluster.folder.load(store.MACHINES) or {}).get("machines", {})
    dropped = [Machine(**entry) for key, entry in earlier.items() if key not in listed]
    return load.machines(
        cluster.spec.model_copy(update={"instances": [*listed.values(), *dropped]})
    )
