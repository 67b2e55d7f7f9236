"""The commands that run things on nodes, and move files."""

import threading

import click

from daskops.cli import options, tables
from daskops.cli.access import WithRemoteCommand
from daskops.cli.session import Session
from daskops.model.node import Node
from daskops.model.report import Report

ON = "A node, a group, `head` or `workers`. May be repeated."
on_all = click.option("--on", "labels", metavar="NODE", multiple=True, help=f"{ON}  [default: all]")
sudo_option = click.option("--sudo", is_flag=True, help="As root.")
still_option = click.option(
    "--timeout",
    type=click.FloatRange(1),
    metavar="SECONDS",
    default=120,
    help="Give up on a node when no byte has moved for this long.  [default: 120]",
)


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
@still_option
@options.json
@click.pass_obj
def put(
    session: Session, paths: tuple[str, ...], labels: tuple[str, ...], sudo: bool, timeout: float
) -> int:
    """Copy files and folders to every node at once. DEST is taken from the workers' own folder.

    Example: daskops put helpers.py data/ .
    """
    request, session.quiet = session.finding(), True
    from daskops.pipeline import transfer

    return _show(session, transfer.put(request, session, labels, *_split(paths), sudo, timeout))


@click.command()
@click.argument("paths", metavar="SOURCE... [DEST]", nargs=-1, required=True)
@options.cluster
@click.option("--on", "labels", metavar="NODE", multiple=True, help=f"{ON}  [default: head]")
@sudo_option
@still_option
@options.json
@click.pass_obj
def get(
    session: Session, paths: tuple[str, ...], labels: tuple[str, ...], sudo: bool, timeout: float
) -> int:
    """Copy files and folders here. From several nodes, each gets a folder under DEST.

    Example: daskops get results.parquet .
    """
    request, session.quiet = session.finding(), True
    from daskops.pipeline import transfer

    return _show(
        session, transfer.get(request, session, labels or ("head",), *_split(paths), sudo, timeout)
    )


def _split(paths: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    return (paths[:-1], paths[-1]) if paths[1:] else (paths, ".")


def _show(session: Session, report: Report, err: bool = False) -> int:
    if session.as_json:
        session.document(report.as_json())
    else:
        tables.print_results(report, err)
    return report.exit_code


COMMANDS = (run, put, get)
