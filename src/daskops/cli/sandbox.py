"""The commands of the local EC2."""

import os
import shlex
import sys

import click

from daskops.cli.session import Session
from daskops.model.errors import DaskopsError


@click.group()
def sandbox() -> None:
    """A local EC2, for rehearsing at no cost. Needs Linux, root and podman."""


@sandbox.command()
@click.pass_obj
def start(session: Session) -> None:
    """Start the sandbox, unless it is running."""
    from daskops.sandbox import control

    session.say(f"The sandbox answers at {control.start(session.say)}")
    session.say('To use it: eval "$(daskops sandbox env)"')


@sandbox.command()
@click.pass_obj
def stop(session: Session) -> None:
    """Remove the sandbox's instances, routes and rules."""
    from daskops.sandbox import control

    session.say("The sandbox is stopped." if control.stop() else "The sandbox was not running.")


@sandbox.command()
def env() -> None:
    """Print the variables that point daskops and the AWS tools at the sandbox.

    Example: eval "$(daskops sandbox env)"
    """
    from daskops.sandbox import control

    try:
        variables = control.variables()
    except DaskopsError:
        # eval takes empty output for success, and the next command would go to real AWS.
        click.echo("false")
        raise
    click.echo(f"unset {' '.join(control.OVERRIDES)}")
    for name, value in variables.items():
        click.echo(f"export {name}={shlex.quote(value)}")


@sandbox.command("exec")
@click.argument("instance_id")
@click.argument("command", nargs=-1, required=True)
def run_inside(instance_id: str, command: tuple[str, ...]) -> None:
    """Run COMMAND as root in an instance, without SSH.

    Example: daskops sandbox exec i-0abc -- systemctl stop ssh
    """
    from daskops.sandbox import control

    argv = control.exec_argv(instance_id, list(command), sys.stdin.isatty() and sys.stdout.isatty())
    os.execvp(argv[0], argv)
