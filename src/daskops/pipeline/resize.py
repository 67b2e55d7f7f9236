"""`scale` and `remove`. They change a group's size, and leave other edits to `up`."""

import copy
from collections import Counter
from collections.abc import Sequence

from daskops.model.errors import DaskopsError, InputError, did_you_mean
from daskops.model.node import DEFAULT_GROUP, Node, pick
from daskops.model.report import Report, Status
from daskops.pipeline import gpus, operation, record, restarts, shrinking
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.locking import Locking
from daskops.pipeline.operation import Call, Operation
from daskops.pipeline.plan import plan
from daskops.spec import layers
from daskops.spec.layers import Raw

EDIT_THE_LIST = "Edit `instances:` and run `daskops up`."
# A group's keys that concern only the nodes still to be launched.
LAUNCH_KEYS = ("count", "type", "spot", "max_price", "on_demand_fallback")


def scale(call: Call, group: str | None, settings: Raw, force: bool = False) -> Report:
    """`settings` has the group's new count, and may have other launch keys."""
    with operation.begin(call) as op:
        cluster = op.cluster
        cluster.require_fleet(EDIT_THE_LIST)
        head = op.head()
        record.require(cluster)
        name = group_name(cluster, group, may_be_new=settings.keys() != {"count"})
        _regroup(cluster, {name: settings})
        todo = plan(cluster.spec, cluster.nodes)
        launches = [each for each in todo.launches if each.group == name]
        on_gpus = launches and gpus.gpu_types(cluster).keys() & launches[0].types
        if on_gpus and cluster.spec.gpu.cuda is None:
            raise InputError(
                "GPU workers need dask-cuda on every node, which restarts the cluster. Put the "
                "group in cluster.yaml and run `daskops up`."
            )
        locking = Locking(cluster, call.client, keep=True)
        if launches and (head is None or locking.before is None):
            why = op.trouble if head is None else "the head is not set up"
            raise DaskopsError(f"No worker was launched, since {why.rstrip('.')}. {_cure(cluster)}")
        shrinks = name in todo.surplus
        unfinished = restarts.unprovisioned(cluster, locking, head) if head and not shrinks else []
        launcher = op.prepare(launches, locking)
        leaving = shrinking.choose(op, {g: n for g, n in todo.surplus.items() if g == name})
        _let_go(op, leaving, force)
        ours = {node.id for node in [*unfinished, *op.launch(launcher)] if node.group == name}
        return _report(op, locking, [node for node in cluster.nodes if node.id in ours])


def remove(call: Call, labels: Sequence[str], force: bool = False) -> Report:
    with operation.begin(call) as op:
        cluster = op.cluster
        fleet = cluster.require_fleet(EDIT_THE_LIST)
        op.head()
        record.require(cluster)
        leaving = list(dict.fromkeys(_find(cluster, fleet, label) for label in labels))
        if any(node.role == "head" for node in leaving):
            raise InputError("The head cannot be removed. `daskops destroy` removes the cluster.")
        counts = {}
        counted = record.removed(cluster)  # so that running this again takes nothing more
        for name, number in Counter(str(n.group) for n in leaving if n.id not in counted).items():
            if name in cluster.spec.workers:
                wanted = cluster.spec.workers[name].count
                left = sum(node.group == name and node not in leaving for node in cluster.nodes)
                # Never below what is left: a node that has been replaced is not in the count.
                counts[name] = {"count": max(wanted - number, min(wanted, left))}
        _regroup(cluster, counts)
        if alive := [node for node in leaving if node.alive]:
            shrinking.confirm(op, alive)
        _let_go(op, [node for node in leaving if node.id], force)
        return _report(op, Locking(cluster, call.client, keep=True), [])


def _let_go(op: Operation, leaving: list[Node], force: bool) -> None:
    """The new count is stored once nothing stands in its way, and before it is acted on."""
    shrinking.retire(op, leaving, force)
    record.commit(op.cluster, [node.id for node in leaving])
    shrinking.terminate(op, leaving)


def _report(op: Operation, locking: Locking, new: list[Node]) -> Report:
    report = op.provisioning.run(locking, new)
    at_rest = (Status.STOPPED, Status.REMOVED, Status.NOT_LAUNCHED)
    head = op.cluster.head
    if head and head.off and all(row.status in at_rest for row in report.rows):
        report.problem = None
    return report


def _cure(cluster: Cluster) -> str:
    return "" if cluster.head and cluster.head.off else "`daskops repair` sees to the head."


def group_name(cluster: Cluster, given: str | None, may_be_new: bool = False) -> str:
    groups, file = list(cluster.spec.workers), cluster.request.file
    if given is None:
        if len(groups) > 1 and DEFAULT_GROUP not in groups:
            raise InputError(f"Name a group with --group: {', '.join(groups)}.")
        return groups[0] if len(groups) == 1 else DEFAULT_GROUP
    known = [*groups, *(file.data.get("workers", {}) if file else ())]
    if given not in known and not may_be_new:
        raise InputError(
            f"{cluster.name} has no group {given!r}. {did_you_mean(given, known)} "
            "To make a new one, give it a --type or --spot."
        )
    return given


def _regroup(cluster: Cluster, changes: dict[str, Raw]) -> None:
    """Put the changes into the spec, over those of the file's edits that restart nothing."""
    request, before = cluster.request, cluster.spec
    raw, seen = copy.deepcopy(cluster.raw), copy.deepcopy(cluster.seen or {})
    groups = raw["workers"] = {g: raw.get("workers", {}).get(g, {}) for g in before.workers}
    in_file = request.file.data.get("workers", {}) if request.file else {}
    for name, settings in changes.items():
        was, now = seen.get("workers", {}).get(name, {}), in_file.get(name)
        if now is not None:
            if any(node.group == name for node in cluster.nodes):
                now = {k: v for k, v in was.items() if k not in LAUNCH_KEYS} | {
                    k: v for k, v in now.items() if k in LAUNCH_KEYS
                }
            groups[name] = layers.with_edits(groups.get(name, {}), was, now)
            seen.setdefault("workers", {})[name] = now
        groups[name] = groups.get(name, {}) | settings
    cluster.raw, cluster.seen, cluster.spec = raw, seen, request.validate(raw)
    for line in layers.differences(before.model_dump(), cluster.spec.model_dump()):
        cluster.observer.say(f"Change: {line}")
    if request.file and layers.with_edits(raw, seen, request.file.data) != raw:
        cluster.observer.say(f"The other edits to {request.path} wait for `daskops up`.")


def _find(cluster: Cluster, fleet: Fleet, label: str) -> Node:
    """A living node, else one that EC2 still lists as terminated, else a row with no instance."""
    ended = {each.node.name: each.node for each in fleet.instances if not each.node.alive}
    absent = [
        Node("", number, launch.role, launch.group, "", None, state="terminated")
        for launch in plan(cluster.spec, cluster.nodes).launches
        for number in range(launch.first, launch.first + launch.count)
    ]
    by_id = [each.node for each in fleet.instances if each.node.id == label]
    for nodes in (cluster.nodes, by_id, list(ended.values()), absent):
        if any(node.is_called(label) for node in nodes):
            return pick(nodes, label)
    return pick(cluster.nodes, label)  # which names the nodes that there are
