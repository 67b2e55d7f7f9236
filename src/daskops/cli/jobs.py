"""The commands that submit scripts, and look after them."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daskops.cli import options, tables
from daskops.cli.session import Session

if TYPE_CHECKING:
    from daskops.pipeline.jobs import Jobs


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


COMMANDS = (submit, jobs)
