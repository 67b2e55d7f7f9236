"""`up` and `provision`: plan, launch, reach, converge, verify."""

import contextlib
from dataclasses import dataclass

from daskops.ec2 import images, launch, placement
from daskops.environment.client import Client
from daskops.model.errors import InputError
from daskops.model.node import Node, pick
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report, Row
from daskops.pipeline import locking as locks
from daskops.pipeline import record, reporting, restarts, waves
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.launching import Launcher
from daskops.pipeline.locking import Locking
from daskops.pipeline.plan import Plan, plan
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.pipeline.verify import Verification
from daskops.spec import layers
from daskops.spec.load import Request
from daskops.ssh import login
from daskops.ssh.connection import Connection

CHECK_SECONDS = 8


@dataclass(frozen=True)
class Options:
    launch: bool  # whether machines may be launched or started without asking
    seconds: float  # for each step of each node
    only: tuple[str, ...] = ()
    check: bool = False
    dry_run: bool = False
    relock: bool = False


def run(request: Request, options: Options, client: Client, observer: Observer) -> Report:
    login.require_ssh()
    with (
        opened(request, observer, applying=True, exclusive=True) as cluster,
        Reach(cluster, options.seconds) as reach,
    ):
        looking = options.check or options.dry_run
        if options.check:
            cluster.require_nodes()
        if cluster.fleet and not looking:
            cluster.fleet.replay()
        cluster.check_keys()
        if cluster.nodes and not looking:
            cluster.admit_caller()
        head = _running_head(cluster, reach)
        if head:
            record.adopt(cluster, head)
        chosen = [pick(cluster.nodes, label) for label in options.only]

        todo = _plan(cluster, options)
        locking = Locking(cluster, client, options.relock)
        fleet = cluster.fleet
        launcher = Launcher(cluster, fleet, todo.launches) if fleet and todo.launches else None
        _solve(cluster, locking, launcher, head)
        if options.dry_run:
            return _dry_report(cluster, todo)
        if todo.launches and not options.launch:
            steps = "\n".join(todo.describe())
            observer.confirm(f"There is no cluster named {cluster.name} yet.\n{steps}\nGo on?")
        if head and not options.check:
            restarts.confirm(cluster, locking, head)

        refusals = {}
        if not options.check:
            record.write_file(cluster)
            record.commit(cluster)
            locking.save()
        if fleet and todo.stopped:
            reach.booting = {node.id for node in todo.stopped}
            launch.start(fleet.account, sorted(reach.booting))
            fleet.refresh()
        if launcher:
            refusals = launcher.launch_all()
        report = _converge(cluster, reach, locking, options, chosen, refusals)
        if note := reporting.mismatch(cluster, client):
            report.notes.append(note)
        return report


def _running_head(cluster: Cluster, reach: Reach) -> Connection | None:
    """The head, if there is one and it answers. If it does not, its row will say why."""
    if cluster.head and cluster.head.state == "running":
        reach.start(node for node in cluster.nodes if node.state == "running")
        with contextlib.suppress(NodeFailure):
            return reach.to(cluster.head)
    return None


def _plan(cluster: Cluster, options: Options) -> Plan:
    spec, old, say = cluster.spec, cluster.applied, cluster.observer.say
    if old and cluster.nodes:
        for line in layers.differences(old.model_dump(), spec.model_dump()):
            say(f"Change: {line}")
        if old.prefix != spec.prefix:
            raise InputError("prefix cannot change while the cluster exists. Destroy it first.")
        listed = {(each.ip, each.port) for each in spec.instances or []}
        for gone in (each for each in old.instances or [] if (each.ip, each.port) not in listed):
            say(f"{gone.ip} is no longer listed. Its services run on until `daskops destroy`.")
    todo = plan(spec, cluster.nodes)
    if todo.surplus:
        raise InputError(
            f"The spec has no place for {', '.join(node.name for node in todo.surplus)}, and this "
            "release cannot shrink a cluster. Restore the count, or destroy the cluster first."
        )
    for node in todo.other_type:
        say(f"{node.name} stays {node.instance_type}: a new type applies to new nodes")
    return todo if options.launch or not cluster.nodes else Plan()


def _solve(
    cluster: Cluster, locking: Locking, launcher: Launcher | None, head: Connection | None
) -> None:
    """Solve for every platform that is known, so that an impossible environment costs nothing."""
    instances = cluster.fleet.instances if cluster.fleet else []
    kinds = {
        each.architecture for each in instances if each.node.alive
    } & placement.PLATFORMS.keys()
    for kind, image in launcher.images.items() if launcher else ():
        fits = image.holds == locks.holds(locking.locks)
        # A new head brings a fitting image's lock with it.
        if not fits or cluster.head or locking.before:
            kinds.add(kind)
        if image.holds and not fits:
            cluster.observer.say(
                f"The image {cluster.spec.image} is stale: it holds another environment, so "
                f"the nodes will build this one. `daskops bake {cluster.spec.image}` renews it."
            )
    platforms = [placement.PLATFORMS[kind] for kind in sorted(kinds)]
    for platform in [*([head.host.platform] if head else []), *platforms]:
        locking.lock(platform)


def _dry_report(cluster: Cluster, todo: Plan) -> Report:
    rows = [*map(Row.of, cluster.nodes), *(row for each in todo.launches for row in each.rows())]
    steps = [*todo.describe(), "Provision every node", "This was a dry run: nothing was changed."]
    return Report(cluster.name, rows, notes=steps)


def _converge(
    cluster: Cluster,
    reach: Reach,
    locking: Locking,
    options: Options,
    chosen: list[Node],
    refusals: dict[str | None, Cause],
) -> Report:
    rows, node = reporting.rows(cluster), cluster.head
    attempts = reach.start(cluster.nodes)
    head = node and waves.admit(cluster, attempts[node.id], rows[node.id])
    if not node or not head:
        return reporting.finish(cluster, rows, None, refusals)
    if locking.before is None and cluster.fleet and cluster.spec.image not in images.STOCK:
        locking.take_from_image(head)
    workers = [each for each in cluster.nodes if each.role == "worker"]
    converging = waves.Waves(cluster, locking, rows, options.seconds, options.check)
    try:
        converging.run(reach, head, [each for each in workers if each in chosen or not chosen])
    finally:
        if not options.check:
            locking.save()
    verification = None
    if rows[node.id].error is None:
        for each in workers:
            if chosen and each not in chosen:
                waves.admit(cluster, attempts[each.id], rows[each.id])
        seconds = CHECK_SECONDS if options.check else options.seconds
        verification = Verification(cluster, reach, head, rows, seconds)
        verification.run()
    unbootable = [
        f"{rows[node_id].name} has neither root nor cron: run `daskops provision` after a reboot."
        for node_id, attempt in attempts.items()
        if attempt.done() and not attempt.exception() and attempt.result().host.boot == "none"
    ]
    report = reporting.finish(cluster, rows, verification, refusals, converging.notes + unbootable)
    report.drift = options.check and any(row.changes for row in report.rows)
    return report
