"""Two machines that launch one cluster at once, before it has a head to take turns on."""

from daskops.model.errors import DaskopsError
from daskops.model.node import Node
from daskops.model.report import Cause
from daskops.pipeline import notebooks, turns
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.reach import Reach

CAUSE = Cause("ec2", "another machine launched this cluster first. `daskops up` keeps that one")


def losers(cluster: Cluster) -> list[Node]:
    """Every head but the oldest, and the workers made for them. Any machine finds the same."""
    alive = [each for each in cluster.fleet.instances if each.node.alive] if cluster.fleet else []
    if not (heads := [each for each in alive if each.node.role == "head"]):
        return []
    kept = min(heads, key=lambda each: (each.created, each.node.id))
    return [
        each.node
        for each in alive
        if each is not kept and (each in heads or each.cluster_id != kept.cluster_id)
    ]


def refuse(cluster: Cluster) -> None:
    if losers(cluster):
        raise DaskopsError(
            f"Two machines launched {cluster.name} at once. `daskops up` keeps the older head, and "
            "removes the other with its workers."
        )


def yield_to_other_head(cluster: Cluster, ours: Node) -> None:
    """Take back a head that was just launched, if the cluster turns out to have another."""
    assert cluster.fleet
    cluster.refresh()
    if any(node.role == "head" and node.id != ours.id for node in cluster.nodes):
        cluster.observer.launched([ours])
        cluster.fleet.switch("terminate", [ours])
        cluster.track()
        raise DaskopsError(
            f"Another machine is launching {cluster.name} too, so this one took its own head back. "
            "Run `daskops up` again when that one has finished."
        )


def settle(cluster: Cluster) -> None:
    if cluster.fleet is None or not (going := losers(cluster)):
        return
    lines = [f"Two machines launched {cluster.name} at once. This terminates the later one's:"]
    lines += [f"  {node.role}  {node.id}  {node.instance_type}" for node in going]
    cluster.admit_caller()
    with Reach(cluster, turns.REACH_SECONDS, turns.GRACE_SECONDS) as reach:
        for head in (node for node in going if node.role == "head"):
            lines += notebooks.rescue(cluster, reach, head)
    cluster.observer.confirm("\n".join([*lines, "Go on?"]))
    refused = cluster.fleet.switch("terminate", going)
    cluster.track()
    if refused:
        raise DaskopsError(" ".join(dict.fromkeys(refused.values())))
    cluster.forget_if_replaced()
    cluster.read_spec()
