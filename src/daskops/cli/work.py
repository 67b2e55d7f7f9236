"""The commands that run things on nodes, and move files."""

import shlex
import threading
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daskops.cli import options, tables
from daskops.cli.access import WithRemoteCommand
from daskops.cli.session import Session
from daskops.model.node import Node
from daskops.model.report import Report

if TYPE_CHECKING:
    from daskops.pipeline.jobs import Jobs

ON = "A node, a group, `head` or `workers`. May be repeated."
on_all = click.option("--on", "labels", metavar="NODE", multiple=True, help=f"{ON}  [default: all]")
sudo_option = click.option("--sudo", is_flag=True, help="As root.")


@click.command(cls=WithRemoteCommand)
@options.cluster
@on_all
@options.json
@click.pass_obj
def run(session: Session, labels: tuple[str, ...], command: list[str]) -> int:
    """Run CMD on every node at once, in the cluster's environment. No shell reads it.

    The exit code is that of the first node on which CMD fails.

    Example: daskops run --on workers -- df -h .
    """
    if not command:
        raise click.UsageError("Give the command after --, as in: daskops run -- hostname")
    request, turn = session.finding(), threading.Lock()
    from daskops.pipeline import remote

    def one(node: Node) -> bool:
        return len(labels) == 1 and (node.is_called(labels[0]) or labels[0] == "head")

    def write(node: Node, line: bytes, errors: bool) -> None:
        text = line if one(node) else f"{node.name}: ".encode() + line.removesuffix(b"\n") + b"\n"
        with turn:
            click.echo(text, nl=False, err=errors)

    session.quiet = True
    report = remote.run(request, session, labels, command, None if session.as_json else write)
    codes = [row.exit_code for row in report.rows if isinstance(row, remote.RunRow)]
    # One node's output may be going into a pipe or a file.
    _show(session, report, err=len(labels) == len(codes) == 1)
    return next(filter(None, codes), report.exit_code)


@click.command()
@click.argument("paths", metavar="SOURCE... [DEST]", nargs=-1, required=True)
@options.cluster
@on_all
@sudo_option
@options.json
@click.pass_obj
def put(session: Session, paths: tuple[str, ...], labels: tuple[str, ...], sudo: bool) -> int:
    """Copy files and folders to every node at once. DEST is taken from the workers' own folder.

    Example: daskops put helpers.py data/ .
    """
    request, session.quiet = session.finding(), True
    from daskops.pipeline import remote

    return _show(session, remote.put(request, session, labels, *_split(paths), sudo))


@click.command()
@click.argument("paths", metavar="SOURCE... [DEST]", nargs=-1, required=True)
@options.cluster
@click.option("--on", "labels", metavar="NODE", multiple=True, help=f"{ON}  [default: head]")
@sudo_option
@options.json
@click.pass_obj
def get(session: Session, paths: tuple[str, ...], labels: tuple[str, ...], sudo: bool) -> int:
    """Copy files and folders here. From several nodes, each gets a folder under DEST.

    Example: daskops get results.parquet .
    """
    request, session.quiet = session.finding(), True
    from daskops.pipeline import remote

    return _show(session, remote.get(request, session, labels or ("head",), *_split(paths), sudo))


def _split(paths: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    return (paths[:-1], paths[-1]) if paths[1:] else (paths, ".")


def _show(session: Session, report: Report, err: bool = False) -> int:
    if session.as_json:
        session.document(report.as_json())
    else:
        tables.print_results(report, err)
    return report.exit_code


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", metavar="[-- ARGUMENT...]", nargs=-1, type=click.UNPROCESSED)
@options.cluster
@click.option("-d", "--detach", is_flag=True, help="Print the job's number, and do not wait.")
@options.json
@click.pass_obj
def submit(session: Session, script: Path, arguments: tuple[str, ...], detach: bool) -> int:
    """Run SCRIPT on the head, and print its output. It runs on if this command ends.

    Example: daskops submit analysis.py -- --subjects 40
    """
    request, session.quiet = session.finding(), True
    from daskops.pipeline import jobs as pipeline

    content = pipeline.read_script(script)
    with pipeline.on_head(request, session) as head:
        number = head.start(script.name, content, arguments)
        session.say(
            f"Job {number} has started. To see it again: {session.command('jobs')} {number}"
        )
        if not detach:
            return _attend(session, head, number, follow=True)
    if session.as_json:
        session.document({"ok": True, "job": {"id": number, "state": "running"}})
    else:
        click.echo(number)
    return 0


@click.command()
@click.argument("number", required=False, type=int)
@options.cluster
@click.option("--wait/--no-wait", default=True, help="Follow a job that is still running.")
@click.option("--cancel", is_flag=True, help="End the job.")
@options.json
@click.pass_obj
def jobs(session: Session, number: int | None, wait: bool, cancel: bool) -> int:
    """List the submitted jobs, or print job NUMBER's output and exit with its exit code.

    Example: daskops jobs 3
    """
    if cancel and number is None:
        raise click.UsageError("Give the number of the job to cancel.")
    request, session.quiet = session.finding(), True
    from daskops.pipeline import jobs as pipeline

    with pipeline.on_head(request, session) as head:
        if number is not None:
            head.find(number)
            if not cancel:
                return _attend(session, head, number, wait)
            head.cancel(number)
        found = [job for job in head.listing() if number in (None, job["id"])]
    if session.as_json:
        session.document({"ok": True, "jobs": found})
    else:
        tables.print_table(("JOB", "STARTED", "STATE", "EXIT", "COMMAND"), [*map(_row, found)])
    return 0


def _row(job: dict[str, Any]) -> tuple[object, ...]:
    started = f"{datetime.fromtimestamp(job['started']):%Y-%m-%d %H:%M}" if job["started"] else "-"
    code = "-" if job["exit_code"] is None else job["exit_code"]
    return job["id"], started, job["state"], code, tables.printable(shlex.join(job["command"]))


def _attend(session: Session, head: "Jobs", number: int, follow: bool) -> int:
    try:
        output = head.output(number, follow, capture=session.as_json)
    except KeyboardInterrupt:
        session.say(f"Job {number} goes on. To end it: {session.command('jobs')} {number} --cancel")
        raise
    job = head.find(number)
    code = {"running": 0, "lost": 1}.get(job["state"], job["exit_code"])
    if session.as_json:
        session.document({"ok": code == 0, "job": job | {"output": output}})
    if job["state"] != "ended":
        why = (
            "is still running" if job["state"] == "running" else "was cut off by a stop or a crash"
        )
        session.say(f"Job {number} {why}.")
    return int(code)


COMMANDS = (run, put, get, submit, jobs)
