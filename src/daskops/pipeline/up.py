"""`up` and `provision`: plan, launch, reach, converge, verify."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from daskops.ec2 import hardware, iam
from daskops.model.errors import InputError
from daskops.model.node import Node, pick
from daskops.model.report import Report, Row, Status
from daskops.pipeline import (
    costs,
    gpus,
    locate,
    operation,
    own_roles,
    record,
    reporting,
    restarts,
    shrinking,
    shutdown,
)
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.launching import Launcher
from daskops.pipeline.locking import Locking
from daskops.pipeline.operation import Call, Operation
from daskops.pipeline.plan import Plan, plan
from daskops.spec import layers
from daskops.spec.schema import Ports
from daskops.ssh.connection import Connection
from daskops.ssh.tunnel import free_ports
from daskops.state import credentials


@dataclass(frozen=True)
class Options:
    launch: bool = True  # whether machines may be launched or started without asking
    shrink: bool = True  # whether workers that the spec has no place for may go
    only: tuple[str, ...] = ()
    check: bool = False
    force: bool = False  # run every task, even on a node that matches its fingerprint
    dry_run: bool = False
    relock: bool = False
    write_file: bool = True
    provision: bool = True
    skip: tuple[str, ...] = ()  # parts of the playbooks: `dask`, `conda`


def run(call: Call, options: Options) -> Report:
    with operation.begin(call, applying=True, check=options.check, looking=options.dry_run) as op:
        if options.check:
            op.cluster.require_nodes()
        report = converge(op, options)
        if note := reporting.mismatch(op.cluster, call.client):
            report.notes.append(note)
        shutdown.announce(op.cluster, report)
        return report


def create(
    call: Call, claim: Callable[[Cluster], None]
) -> tuple[Report, Cluster, Connection | None]:
    """`up`, of a cluster that must be new. `claim` gets it before anything is launched.

    The connection is the head's, and is closed.
    """
    with operation.begin(call, applying=True, new=True) as op:
        credentials.ensure(op.cluster.folder)
        claim(op.cluster)
        report = converge(op, Options(write_file=False))
        shutdown.announce(op.cluster, report)
        checked = op.provisioning.verification
        return report, op.cluster, checked.head if checked else None


def converge(op: Operation, options: Options) -> Report:
    cluster = op.cluster
    head = _approach(op, options)
    # Without the head's record, new certificates and a new lock would replace the real ones.
    if cluster.head and cluster.applied is None and (failure := op.provisioning.head_failure()):
        return failure
    only = [pick(cluster.nodes, label) for label in options.only]

    gpus.settle(cluster)
    own_roles.read(cluster)
    if cluster.spec.local and "ports" not in cluster.raw:
        cluster.amend({"ports": dict(zip(Ports.model_fields, free_ports(4), strict=True))})
    todo = _plan(cluster, options)
    locking = Locking(cluster, op.client, options.relock)
    launcher = op.prepare(todo.launches, locking)
    _solve(cluster, locking, head)
    if options.dry_run:
        return _dry_report(cluster, todo, launcher)
    if not cluster.nodes:
        _confirm_new(cluster, todo, options)
    leaving = shrinking.choose(op, todo.surplus)
    if not options.check:
        if head:
            restarts.confirm(cluster, locking, head, only)
        if not launcher:
            shrinking.retire(op, leaving, force=False)
        if options.write_file:
            record.write_file(cluster)
        _commit(cluster, locking)
    if not launcher:
        shrinking.terminate(op, leaving)
    op.start([n for n in todo.stopped if n not in leaving and n.id not in op.reach.booting])
    new = op.launch(launcher)
    op.provisioning.notes += gpus.caveat(cluster) if new else []
    if not options.provision:
        return op.provisioning.unfinished()

    op.provisioning.skip, op.provisioning.force = options.skip, options.force
    staying = _without(cluster.nodes, leaving)
    chosen = [node for node in staying if node.role == "head" or node in only or not only]
    report = op.provisioning.run(locking, chosen, visit=staying)
    if launcher and leaving:  # only now is there somewhere for their data to go
        if any(
            row.status is Status.READY and row.instance_id in {n.id for n in new}
            for row in report.rows
        ):
            shrinking.retire(op, leaving, force=False)
            shrinking.terminate(op, leaving)
        else:
            op.provisioning.notes.append("No new worker is ready, so the old ones were kept.")
        report = op.provisioning.report()
    return report


def _without(nodes: list[Node], others: list[Node]) -> list[Node]:
    ids = {node.id for node in others}
    return [node for node in nodes if node.id not in ids]


def _approach(op: Operation, options: Options) -> Connection | None:
    """The head, if there is one and it answers. If it does not, its row will say why."""
    cluster = op.cluster
    if (head := cluster.head) is None:
        return None
    if head.off and options.launch and not (options.check or options.dry_run):
        # The head may have a newer record than this machine, so no plan is made without it.
        staying = cluster.applied and not plan(cluster.spec, cluster.nodes).surplus
        op.start([node for node in cluster.nodes if node.off and (staying or node is head)])
    if not options.dry_run:
        op.reach.start(node for node in cluster.nodes if node.state == "running")
    return op.head()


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
    old, fleet = cluster.applied, cluster.fleet
    if fleet and old and old.buckets and not cluster.spec.buckets:
        iam.withdraw(fleet.account, cluster.id)
    if credentials.renew_if_expired(cluster.folder):
        cluster.observer.say("The cluster's certificates had expired, and are renewed")
        record.advance(cluster)
    record.commit(cluster)
    if fleet and cluster.spec.buckets:
        iam.grant(fleet.account, fleet.label, cluster.id, cluster.spec.s3)
    if fleet and (profile := iam.profile_of(cluster.spec, cluster.id)):
        lacking = [each.node for each in fleet.instances if each.node.alive and not each.profile]
        steady = fleet.settled(lacking, "running", "stopped")  # EC2 takes it in no other state
        bare = {each.node.id for each in fleet.instances if not each.profile}
        iam.attach(fleet.account, profile, [n.id for n in steady if n.alive and n.id in bare])
    if locking.before and locking.before != locking.locks:
        record.advance(cluster)
    locking.save(in_use=False)
    if (old and old.network.allow_from) or cluster.spec.network.allow_from:
        cluster.admit_caller(withdraw=True)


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
    profile = iam.profile_of(spec, cluster.id)
    for each in cluster.fleet.instances if cluster.fleet and profile else ():
        if each.node.alive and each.profile and profile and not iam.is_same(profile, each.profile):
            raise InputError(
                f"{each.node.name} has the instance profile {each.profile}, and cannot change to "
                "another. Keep `s3:` or `instance_profile:` as it was, or make a new cluster."
            )
    todo = plan(spec, cluster.nodes)
    for node in todo.other_type:
        market = "spot" if node.spot else "on demand"
        say(f"{node.name} stays {node.instance_type}, {market}: the change applies to new nodes")
    if todo.surplus and not options.shrink:
        say("The cluster has more workers than the spec. `daskops up` removes them.")
        todo = replace(todo, surplus={})
    return todo if options.launch or not cluster.nodes else Plan()


def _solve(cluster: Cluster, locking: Locking, head: Connection | None) -> None:
    """Solve for the nodes that exist, before any of them is changed."""
    instances = cluster.fleet.instances if cluster.fleet else []
    kinds = {each.architecture for each in instances if each.node.alive}
    platforms = [hardware.PLATFORMS[kind] for kind in sorted(kinds & hardware.PLATFORMS.keys())]
    for platform in [*([head.host.platform] if head else []), *platforms]:
        locking.lock(platform)


def _dry_report(cluster: Cluster, todo: Plan, launcher: Launcher | None) -> Report:
    rows = [*map(Row.of, cluster.nodes), *(row for each in todo.launches for row in each.rows())]
    steps = [*todo.describe(), "Provision every node"]
    report = Report(cluster.name, rows, notes=["\n".join(steps)])
    costs.quote(cluster, todo, launcher, report)
    report.notes.append("This was a dry run: nothing was changed.")
    return report
