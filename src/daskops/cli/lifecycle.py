"""The commands that make, check and end clusters."""

from typing import Any

import click

from daskops.cli import dask_ec2, options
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
@options.software
@relock_option
@click.option("--dry-run", is_flag=True, help="Print the plan and its price, and create nothing.")
@dask_ec2.machines
@dask_ec2.software
@options.timeout
@options.yes
@options.json
@click.pass_obj
def up(session: Session, /, relock: bool, dry_run: bool, timeout: float, **given: Any) -> int:
    """Make the machines and their software match the spec.

    Example: daskops up --name analysis --workers 3
    """
    if given["workers"] is not None and given["count"]:
        raise click.UsageError("Give --workers or --count, not both.")
    group = f"workers.{DEFAULT_GROUP}"
    own = {
        "head.type": given["instance_type"],
        f"{group}.type": given["instance_type"],
        f"{group}.count": given["workers"],
        f"{group}.spot": given["spot"],
    }
    flags = options.nested(dask_ec2.settings(given), own)
    flags |= options.software_flags(given["environment"], given["ami"])
    steps = {"provision": given["provision"], "skip": dask_ec2.skipped(given)}
    report = _run(session, flags, timeout, dry_run=dry_run, relock=relock, **steps)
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
@click.option("--force", is_flag=True, help="Run every task, also on nodes that look unchanged.")
@relock_option
@dask_ec2.software
@dask_ec2.salt
@options.timeout
@options.yes
@options.json
@click.pass_obj
def provision(
    session: Session,
    /,
    nodes: tuple[str, ...],
    check: bool,
    relock: bool,
    timeout: float,
    **given: Any,
) -> int:
    """Run the playbooks again, on the head and on NODES or every worker.

    Example: daskops provision node-2
    """
    flags = options.nested(dask_ec2.settings(given))
    settings = {"only": nodes, "check": check, "relock": relock, "skip": dask_ec2.skipped(given)}
    settings["force"] = given["force"]
    return session.show(_run(session, flags, timeout, launch=False, shrink=False, **settings))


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


COMMANDS = (up, provision, status, destroy)
