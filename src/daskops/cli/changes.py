"""The commands that grow, shrink, mend and switch a cluster that exists."""

import threading

import click

from daskops.cli import options
from daskops.cli.session import Session

force_option = click.option(
    "--force", is_flag=True, help="Go on even if some data cannot be moved off a node."
)


@click.command()
@click.argument("count", type=click.IntRange(0))
@options.cluster
@click.option("--group", help="The worker group, if there are several.")
@click.option("--type", "instance_type", metavar="TYPE", help="The group's type, from now on.")
@click.option("--spot/--no-spot", default=None, help="The group's market, from now on.")
@force_option
@options.timeout
@options.yes
@options.json
@click.pass_obj
def scale(
    session: Session,
    count: int,
    group: str | None,
    instance_type: str | None,
    spot: bool | None,
    force: bool,
    timeout: float,
) -> int:
    """Grow or shrink a group to COUNT machines. Data moves off a node before it goes.

    Example: daskops scale 10
    """
    call = session.call(session.finding(), timeout)
    from daskops.pipeline import resize

    settings = options.without_unset({"count": count, "type": instance_type, "spot": spot})
    return session.show(resize.scale(call, group, settings, force))


@click.command()
@click.argument("nodes", nargs=-1, required=True)
@options.cluster
@force_option
@options.timeout
@options.yes
@options.json
@click.pass_obj
def remove(session: Session, nodes: tuple[str, ...], force: bool, timeout: float) -> int:
    """Move the data off these workers, terminate them, and lower the count to match.

    Example: daskops remove node-3 node-7
    """
    call = session.call(session.finding(), timeout)
    from daskops.pipeline import resize

    return session.show(resize.remove(call, nodes, force))


@click.command()
@options.cluster
@click.option(
    "--replace-head", is_flag=True, help="Allow a head that stays broken to go, with its disk."
)
@force_option
@options.timeout
@options.yes
@options.json
@click.pass_obj
def repair(session: Session, replace_head: bool, force: bool, timeout: float) -> int:
    """Provision, then restart, reboot and replace what stays broken, up to the wanted count.

    Example: daskops repair --yes
    """
    call = session.call(session.request(), timeout)
    from daskops.pipeline import repair as pipeline

    return session.show(pipeline.repair(call, replace_head, force))


@click.command()
@options.cluster
@options.yes
@options.json
@click.pass_obj
def stop(session: Session) -> int:
    """Stop the instances and keep their disks. Spot workers are terminated.

    Example: daskops stop
    """
    request = session.finding()
    from daskops.pipeline import power

    report = power.stop(request, session)
    closing = [
        f"\n{report.cluster} is stopped. Its disks are kept, and billed.",
        f"  Start:    {session.command('start')}",
        f"  Destroy:  {session.command('destroy')}",
    ]
    return session.show(report, [] if report.problem else closing)


@click.command()
@options.cluster
@options.timeout
@options.yes
@options.json
@click.pass_obj
def start(session: Session, timeout: float) -> int:
    """Start a stopped cluster, and check that it computes.

    Example: daskops start
    """
    call = session.call(session.finding(), timeout)
    from daskops.pipeline import power

    return session.show(power.start(call))


@click.command()
@options.cluster
@click.option("--min", "minimum", type=click.IntRange(0), default=0, help="The fewest machines.")
@click.option("--max", "maximum", type=click.IntRange(0), required=True, help="The most machines.")
@click.option("--group", help="The worker group, if there are several.")
@options.timeout
@options.yes
@click.pass_obj
def autoscale(
    session: Session, minimum: int, maximum: int, group: str | None, timeout: float
) -> None:
    """Grow and shrink a group with the scheduler's load, until Ctrl-C.

    Example: daskops autoscale --min 0 --max 20 --yes
    """
    request = session.finding()
    from daskops.api.manager import EC2Cluster

    with EC2Cluster(_existing=request, shutdown_on_close=False, timeout=timeout) as cluster:
        session.confirm(
            f"This launches and terminates workers of {cluster.name} without asking again, to keep "
            f"{minimum} to {maximum} of them. Go on?"
        )
        adapting = cluster.adapt(minimum, maximum, group=group)

        def parting() -> str:
            unfinished = f" It was changing size. To finish that: {session.command('up')}"
            rest = unfinished if adapting.changing else ""
            return f"{cluster.name} is still running, and is billed.{rest}"

        session.until_interrupted = parting
        session.say("Following the scheduler until Ctrl-C.")
        threading.Event().wait()


COMMANDS = (scale, autoscale, remove, repair, stop, start)
