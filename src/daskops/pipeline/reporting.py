"""The rows of a cluster, from its node list to the finished report."""

from collections import Counter
from collections.abc import Sequence

from daskops.environment.client import Client
from daskops.model.report import Cause, Report, Row, Status, count
from daskops.pipeline import locking, rivals, variables, waves
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.plan import plan
from daskops.pipeline.verify import Verification


def rows(cluster: Cluster) -> dict[str, Row]:
    """A row for each node, by id."""
    return {node.id: Row.of(node) for node in cluster.nodes}


def finish(
    cluster: Cluster,
    by_id: dict[str, Row],
    verification: Verification | None,
    refusals: dict[str | None, Cause] | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """`refusals` says why a group, or the head under None, was not launched in full."""
    head = cluster.head
    for node in (node for node in cluster.nodes if node.id not in by_id):
        by_id[node.id] = Row.of(node)
        by_id[node.id].fail(Cause("ec2", "another command launched it meanwhile"), Status.PENDING)
    for node in rivals.losers(cluster):
        by_id[node.id].fail(rivals.CAUSE)
    for row in by_id.values():
        if row.status is Status.PENDING and row.error is None:
            row.fail(waves.blame(head) if head else Cause("head", "the cluster has no head"))
    every = sorted(by_id.values(), key=lambda row: (len(row.name), row.name))
    wanted = sum(len(variables.worker_names(cluster.spec, node)) for node in cluster.nodes)
    alive = {node.id for node in cluster.nodes}
    taken = Counter(row.group for i, row in by_id.items() if row.error and i not in alive)
    for launch in plan(cluster.spec, cluster.nodes).launches:
        absent = Cause("launch", "it has no instance. `daskops repair` launches one")
        wanted += launch.count * cluster.spec.group(launch.group).nprocs if launch.group else 0
        # One that EC2 took during this command has its row, with EC2's reason.
        for row in launch.rows()[: max(launch.count - taken[launch.group], 0)]:
            row.fail((refusals or {}).get(launch.group, absent), Status.NOT_LAUNCHED)
            every.insert(len(every) if launch.group else 0, row)
    report = Report(
        cluster.name, every, notes=[*dict.fromkeys(notes), *_hand_installed(cluster, every)]
    )
    scheduler_up = verification is not None and verification.scheduler_up
    report.computes = scheduler_up and bool((verification and verification.computing) or not wanted)
    registered = sum(row.workers for row in every)
    if unready := sum(row.status not in (Status.READY, Status.REMOVED) for row in every):
        nodes = sum(row.status is not Status.REMOVED for row in every)
        report.problem = f"{unready} of {count(nodes, 'node')} not ready"
        if scheduler_up and registered < wanted:
            report.problem += f": {registered} of {wanted} workers registered"
    return report


def mismatch(cluster: Cluster, client: Client) -> str | None:
    """How the client differs from the cluster, and how to bring them together."""
    locks = locking.stored(cluster)
    if not locks or not locks.platforms:
        return None
    different = client.mismatches(next(iter(locks.platforms.values())))
    if not different or "distributed" not in client.packages:
        return None
    lines = [f"The client, {client.description}, differs from {cluster.name}:"]
    for name, (ours, theirs) in different.items():
        lines.append(f"  {name}: {ours} here, {theirs or 'not installed'} on the cluster")
    pins = [f"{name}=={v}" for name, (_, v) in different.items() if v and name != "python"]
    absent = [name for name, (_, theirs) in different.items() if theirs is None]
    relock = f"daskops provision --name {cluster.name} --relock"
    if cluster.spec.gpu.cuda and different.keys() & {"dask", "distributed"}:
        lines.append("dask-cuda decides the cluster's version of Dask.")
    elif cluster.spec.environment is None:
        lines.append(f"To make the cluster follow the client, run: {relock}")
    if "python" in different:
        python = different["python"][1]
        lines.append(
            "Functions cannot cross between Python versions. To make a client that fits, run: "
            f"conda create -n {cluster.name} python={python}, then install daskops in it"
            + (f" and run: pip install {' '.join(pins)}" if pins else "")
        )
    elif pins:
        lines.append(f"To make the client follow the cluster, run: pip install {' '.join(pins)}")
    if absent and cluster.spec.environment:
        lines.append(
            f"To use {' or '.join(absent)} on the cluster, add it to {cluster.spec.environment} "
            f"and run: daskops provision --name {cluster.name}"
        )
    return "\n".join(lines)


def _hand_installed(cluster: Cluster, every: list[Row]) -> list[str]:
    nodes: dict[str, list[str]] = {}
    for row in every:
        if row.hand_installed:
            nodes.setdefault(", ".join(row.hand_installed), []).append(row.name)
    setting = cluster.spec.environment
    where = setting if setting and "/" in setting else "a file named by `environment:`"
    return [
        f"Installed by hand on {', '.join(names)}: {packages}. To have that on every node, "
        f"add it to {where} and run `daskops provision`."
        for packages, names in nodes.items()
    ]
