"""`up` and `provision`: plan, launch, reach, converge, verify."""

from collections.abc import Sequence
from dataclasses import dataclass

from daskops.ec2 import launch, placement
from daskops.ec2.account import AwsError
from daskops.environment.client import Client
from daskops.model.errors import InputError
from daskops.model.node import Node, pick
from daskops.model.observer import Observer
from daskops.model.report import Report, Row
from daskops.pipeline import locate, record, reporting, restarts
from daskops.pipeline import locking as locks
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.launching import Launcher
from daskops.pipeline.locking import Locking
from daskops.pipeline.plan import Plan, plan
from daskops.pipeline.provisioning import Provisioning
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.spec import layers
from daskops.spec.load import Request
from daskops.ssh import login
from daskops.ssh.connection import Connection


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
        provisioning = Provisioning(cluster, reach, options.seconds, options.check)
        head = _approach(cluster, reach, options, provisioning.notes)
        # Without the head's record, new certificates and a new lock would replace the real ones.
        if cluster.head and cluster.applied is None and (failure := provisioning.head_failure()):
            return failure
        only = [pick(cluster.nodes, label) for label in options.only]

        todo = _plan(cluster, options)
        locking = Locking(cluster, client, options.relock)
        fleet = cluster.fleet
        launcher = Launcher(cluster, fleet, todo.launches) if fleet and todo.launches else None
        _solve(cluster, locking, launcher, head)
        if options.dry_run:
            return _dry_report(cluster, todo)
        if not cluster.nodes:
            _confirm_new(cluster, todo, options)
        if not options.check:
            if head:
                restarts.confirm(cluster, locking, head, only)
            _commit(cluster, locking)
        provisioning.notes += _start(cluster, reach, todo.stopped)
        if launcher:
            provisioning.refusals = launcher.launch_all()

        report = provisioning.run(locking, only)
        if note := reporting.mismatch(cluster, client):
            report.notes.append(note)
        return report


def _approach(
    cluster: Cluster, reach: Reach, options: Options, notes: list[str]
) -> Connection | None:
    """The head, if there is one and it answers. If it does not, its row will say why."""
    looking = options.check or options.dry_run
    if options.check:
        cluster.require_nodes()
    if cluster.fleet and not looking:
        cluster.fleet.replay()
    cluster.check_keys()
    if cluster.nodes and not looking:
        cluster.admit_caller()
    if (head := cluster.head) is None:
        return None
    if head.state != "running" and cluster.applied:
        return None
    if head.state == "stopped" and options.launch and not looking:
        notes += _start(cluster, reach, [head])  # the record is on its disk
    reach.start(node for node in cluster.nodes if node.state == "running")
    try:
        connection = reach.to(head)
    except NodeFailure:
        return None
    record.adopt(cluster, connection)
    return connection


def _confirm_new(cluster: Cluster, todo: Plan, options: Options) -> None:
    if old := locate.left_behind(cluster.request, cluster.folder):
        cluster.observer.confirm(
            f"{cluster.request.path} used to describe {old.name} in {old.region}, which stays, and "
            f"is billed, until `daskops destroy --name {old.name} --region {old.region}`. "
            "Launch another cluster?"
        )
    elif not options.launch:
        steps = "\n".join(todo.describe())
        cluster.observer.confirm(f"There is no cluster named {cluster.name} yet.\n{steps}\nGo on?")


def _commit(cluster: Cluster, locking: Locking) -> None:
    old = cluster.applied
    record.write_file(cluster)
    record.commit(cluster)
    locking.save(in_use=False)
    if (old and old.network.allow_from) or cluster.spec.network.allow_from:
        cluster.admit_caller(withdraw=True)


def _start(cluster: Cluster, reach: Reach, nodes: Sequence[Node]) -> list[str]:
    """Start each by itself, so that AWS's refusal of one stops no other. Return the refusals."""
    if cluster.fleet is None or not nodes:
        return []
    refusals = []
    for node in nodes:
        try:
            launch.start(cluster.fleet.account, [node.id])
            reach.booting.add(node.id)
        except AwsError as error:
            refusals.append(f"{node.name} did not start. {error}")
    cluster.fleet.refresh()
    cluster.track()
    return refusals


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
