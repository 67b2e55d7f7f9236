"""The commands that lead into a running cluster."""

import os
import sys
import threading
from typing import TYPE_CHECKING, NoReturn

import click

from daskops.cli import options
from daskops.cli.session import Session
from daskops.model.errors import InputError

if TYPE_CHECKING:
    from daskops.pipeline.cluster import Cluster
    from daskops.ssh.connection import Connection

SERVICES = ("scheduler", "worker", "jupyter", "share", "supervisord")

# A node that is only half set up is when a shell is needed most.
IN_ENVIRONMENT = """\
activated=$1; shift
[ $# -gt 0 ] || set -- "${SHELL:-sh}"
if [ -x "$activated" ]; then exec "$activated" "$@"; else exec "$@"; fi
"""
TAIL = """\
cd "$1/log" 2>/dev/null || { echo "This node has not been provisioned." >&2; exit 1; }
lines=$2 follow=$3; shift 3
for name; do
  shift
  for log in "$name"*.log; do if [ -f "$log" ]; then set -- "$@" "$log"; fi; done
done
[ $# -gt 0 ] || { echo "This node has no such log." >&2; exit 1; }
exec tail -n "$lines" $follow "$@"
"""


class WithRemoteCommand(click.Command):
    """Everything after `--` is the remote command, with or without a NODE before it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


def _find(session: Session, node: str | None) -> "tuple[Cluster, Connection]":
    request = session.finding()
    from daskops.pipeline import status

    session.quiet = True
    return status.find_node(request, session, node)


def _become_ssh(cluster: "Cluster", node: "Connection", command: list[str], tty: bool) -> NoReturn:
    own = ["-t", "-oClearAllForwardings=no"] if tty else ["-T"]  # a shell keeps the user's forwards
    argv = cluster.login(node.login.node).argv(command, *own)
    os.execvp(argv[0], argv)


@click.command(cls=WithRemoteCommand)
@click.argument("node", required=False)
@options.cluster
@click.pass_obj
def ssh(session: Session, node: str | None, command: list[str]) -> None:
    """Open a shell on NODE, or run CMD there, inside the cluster's environment.

    NODE is the head unless you name one. The exit code is CMD's.

    Example: daskops ssh node-1 -- python -c "import numpy"
    """
    cluster, found = _find(session, node)
    remote = ["sh", "-c", IN_ENVIRONMENT, "sh", *found.in_environment(command)]
    _become_ssh(cluster, found, remote, sys.stdin.isatty() and sys.stdout.isatty())


@click.command()
@click.argument("node", required=False)
@options.cluster
@click.option("--service", type=click.Choice(SERVICES), help="Only this service's log.")
@click.option("-n", "--lines", type=click.IntRange(0), default=100, help="Lines of each log.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing what is added.")
@click.pass_obj
def logs(session: Session, node: str | None, service: str | None, lines: int, follow: bool) -> None:
    """Print the ends of NODE's Dask and Jupyter logs. NODE is the head unless you name one.

    Example: daskops logs node-2 --lines 20
    """
    cluster, found = _find(session, node)
    names = [service] if service else SERVICES[:3]
    arguments = [found.host.node_dir, str(lines), "-F" if follow else "", *names]
    limit = [] if follow else ["timeout", "--verbose", "300"]
    command = [*limit, "sh", "-c", TAIL, "sh", *arguments]
    _become_ssh(cluster, found, command, follow and sys.stdin.isatty() and sys.stdout.isatty())


no_browser = click.option("--no-browser", is_flag=True, help="Only print the URL.")


@click.command()
@options.cluster
@no_browser
@click.pass_obj
def dashboard(session: Session, no_browser: bool) -> None:
    """Open Dask's dashboard through an SSH tunnel, until Ctrl-C.

    Example: daskops dashboard --no-browser
    """
    cluster, head = _find(session, None)
    _serve(session, cluster, head, cluster.spec.ports.dashboard, "/status", no_browser)


@click.command()
@options.cluster
@no_browser
@click.pass_obj
def notebook(session: Session, no_browser: bool) -> None:
    """Open the head's JupyterLab through an SSH tunnel, until Ctrl-C.

    Example: daskops notebook
    """
    cluster, head = _find(session, None)
    from daskops.pipeline import record, services
    from daskops.state import store

    record.require(cluster)
    if not cluster.spec.head.jupyter:
        raise InputError("JupyterLab is off. Set `head: {jupyter: true}` and run `daskops up`.")
    if cluster.fleet is None:
        services.require_own_jupyter(cluster.spec, head)
    token = str(cluster.folder.read(store.TOKEN)).strip()
    _serve(session, cluster, head, cluster.spec.ports.jupyter, f"/lab?token={token}", no_browser)


def _serve(
    session: Session, cluster: "Cluster", head: "Connection", port: int, path: str, no_browser: bool
) -> None:
    from daskops.pipeline import tunnels

    tunnel = tunnels.to_head(cluster, head, [("127.0.0.1", port)])
    try:
        url = f"http://127.0.0.1:{tunnel.ports[0]}{path}"
        click.echo(url)
        session.until_interrupted = lambda: (
            f"The tunnel is closed. {cluster.name} is still running."
        )
        session.guard.spares_children = True  # the browser
        session.say("The tunnel is open until Ctrl-C.")
        if not no_browser:
            import webbrowser

            # A URL on the browser's command line would show the token to every local user.
            cluster.folder.write("open.html", f'<meta http-equiv="refresh" content="0;url={url}">')
            webbrowser.open(cluster.folder.path("open.html").as_uri() if "token" in url else url)
        threading.Event().wait()
    finally:
        tunnel.close()


COMMANDS = (ssh, logs, dashboard, notebook)
