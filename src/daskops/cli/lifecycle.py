"""The commands that make, check and end clusters."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from daskops.cli import options, tables
from daskops.cli.session import Session
from daskops.model.errors import NoSuchCluster
from daskops.model.node import DEFAULT_GROUP
from daskops.model.report import Report

relock_option = click.option(
    "--relock", is_flag=True, help="Solve the environment afresh, following the client's versions."
)


@click.command()
@options.cluster
@click.option("--workers", type=int, help="The number of worker machines.  [default: 2]")
@click.option("--type", "instance_type", metavar="TYPE", help="The instance type of every node.")
@click.option("--spot/--no-spot", default=None, help="Launch the workers as spot instances.")
@click.option("--nprocs", type=int, help="Worker processes on each machine.  [default: 1]")
@options.software
@relock_option
@click.option("--dry-run", is_flag=True, help="Check the spec, print the plan, create nothing.")
@options.timeout
@options.yes
@options.json
@click.pass_obj
def up(
    session: Session,
    workers: int | None,
    instance_type: str | None,
    spot: bool | None,
    nprocs: int | None,
    environment: str | None,
    ami: str | None,
    relock: bool,
    dry_run: bool,
    timeout: float,
) -> int:
    """Make the machines and their software match the spec.

    Example: daskops up --name analysis --workers 3
    """
    group = {"count": workers, "type": instance_type, "spot": spot, "nprocs": nprocs}
    flags = {"head": {"type": instance_type}, "workers": {DEFAULT_GROUP: group}}
    flags = options.without_unset(flags) | options.software_flags(environment, ami)
    report = _run(session, flags, timeout, dry_run=dry_run, relock=relock)
    closing = [
        f"\n{report.cluster} computes. To use it:",
        f'  Python:     client = daskops.connect("{report.cluster}")',
        f"  JupyterLab: {session.command('notebook')}",
        f"  Dashboard:  {session.command('dashboard')}",
    ]
    if report.problem is None:
        closing.append(f"When you are done: {session.command('destroy')}")
    return session.show(report, closing if report.computes else [])


@click.command()
@click.argument("nodes", nargs=-1)
@options.cluster
@click.option("--check", is_flag=True, help="Report drift, and change nothing.")
@click.option("--force", is_flag=True, help="Run every task, as is also done without it.")
@relock_option
@options.timeout
@options.yes
@options.json
@click.pass_obj
def provision(
    session: Session, nodes: tuple[str, ...], check: bool, force: bool, relock: bool, timeout: float
) -> int:
    """Run the playbooks again, on the head and on NODES or every worker.

    Example: daskops provision node-2
    """
    settings = {"only": nodes, "check": check, "relock": relock}
    return session.show(_run(session, {}, timeout, launch=False, shrink=False, **settings))


def _run(session: Session, flags: dict[str, Any], seconds: float, **settings: Any) -> Report:
    # `up --file new.yaml` writes that file, but with no flag to fill it the name is a slip.
    request = session.request(flags, must_exist=not (flags or session.flags))
    from daskops.pipeline import up as pipeline

    return pipeline.run(session.call(request, seconds), pipeline.Options(**settings))


@click.command()
@options.cluster
@options.json
@click.pass_obj
def status(session: Session) -> int:
    """Check that every node computes.

    Example: daskops status --json
    """
    request = session.finding()
    from daskops.pipeline import status as pipeline

    return session.show(pipeline.status(request, session))


@click.command("list")
@options.cluster
@options.json
@click.pass_obj
def list_clusters(session: Session) -> None:
    """List the region's clusters, from their tags.

    Example: daskops list --region eu-west-1
    """
    request = session.finding(needs_name=False)
    from daskops.pipeline.listing import listing

    where, clusters = listing(request, session)
    if session.as_json:
        session.document({"ok": True, "clusters": [each.as_json() for each in clusters]})
    elif not clusters:
        click.echo(f"No clusters in {where}.")
    else:
        now = datetime.now(UTC)
        rows = [
            (
                tables.printable(each.name),
                tables.printable(each.owner or "-"),
                each.region or "-",
                each.nodes,
                "-" if each.running is None else each.running,
                _age(now - each.launched) if each.launched else "-",
            )
            for each in clusters
        ]
        tables.print_table(("NAME", "OWNER", "REGION", "NODES", "RUNNING", "AGE"), rows)


def _age(age: timedelta) -> str:
    hours, minutes = divmod(max(int(age.total_seconds()), 0) // 60, 60)
    return f"{hours // 24}d {hours % 24}h" if hours >= 24 else f"{hours}h {minutes:02}m"


@click.command()
@options.cluster
@click.option("--missing-ok", is_flag=True, help="Succeed if there is no such cluster.")
@options.yes
@options.json
@click.pass_obj
def destroy(session: Session, missing_ok: bool) -> int:
    """Save the head's notebooks, then terminate the cluster.

    Machines listed under `instances:` are not terminated: daskops removes itself from them.

    Example: daskops destroy --name analysis --yes
    """
    request = session.finding()
    from daskops.pipeline import destroy as pipeline

    try:
        report = pipeline.destroy(request, session)
    except NoSuchCluster as error:
        if not missing_ok:
            raise
        return session.show(Report(request.validate(request.raw()).name, [], notes=[str(error)]))
    return session.show(report, [] if report.problem else [f"\n{report.cluster} is destroyed."])


COMMANDS = (up, provision, status, list_clusters, destroy)
