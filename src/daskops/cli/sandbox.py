"""The commands of the local EC2."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator

import click

from daskops.cli.session import Session
from daskops.model.errors import DaskopsError


@click.group()
def sandbox() -> None:
    """A local EC2, for rehearsing at no cost. Needs Linux, root and podman.

    Example: daskops sandbox start
    """


@contextlib.contextmanager
def _changing_the_host(session: Session) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        session.say("Part of the sandbox may be left. `daskops sandbox stop` removes it.")
        raise


@sandbox.command()
@click.pass_obj
def start(session: Session) -> None:
    """Start the sandbox, unless it is running.

    Example: daskops sandbox start
    """
    from daskops.sandbox import control

    with _changing_the_host(session):
        session.say(f"The sandbox answers at {control.start(session.say)}")
    session.say('To use it: eval "$(daskops sandbox env)"')


@sandbox.command()
@click.pass_obj
def stop(session: Session) -> None:
    """Remove the sandbox's instances, routes and rules.

    Example: daskops sandbox stop
    """
    from daskops.sandbox import control

    with _changing_the_host(session):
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


@sandbox.group()
def fault() -> None:
    """Make something go wrong, as it can on EC2.

    Example: daskops sandbox fault capacity --type m7i.xlarge --left 2
    """


def _kind(usage: str, text: str, *parameters: click.Parameter) -> None:
    name, text = usage.split()[0], f"{text}\n\nExample: daskops sandbox fault {usage}"

    def order(**settings: object) -> None:
        from daskops.sandbox import control

        control.fault(name, os.environ.get("AWS_ACCESS_KEY_ID", ""), **settings)

    fault.add_command(click.Command(name, callback=order, params=list(parameters), help=text))


_WHOLE, _SECONDS = click.IntRange(0), click.FloatRange(0, 86400)
_market = click.Option(["--market"], type=click.Choice(["on-demand", "spot"]), help="Only this.")
_count = click.Option(["--count"], type=_WHOLE, default=1, help="Instances.  [default: 1]")

_kind(
    "capacity --market spot --left 2",
    "Run out of instances.",
    click.Option(["--left"], type=_WHOLE, default=0, help="After this many.  [default: 0]"),
    click.Option(["--type", "instance_type"], metavar="TYPE", help="Only of this type."),
    click.Option(["--zone"], help="Only in this zone."),
    _market,
)
_kind(
    "quota 16",
    "Refuse a launch that would take the running vCPUs past VCPUS.",
    click.Argument(["vcpus"], type=_WHOLE),
    _market,
)
_kind(
    "listing-lag 10",
    "Keep new instances unknown to every call for SECONDS.",
    click.Argument(["seconds"], type=_SECONDS),
)
_kind(
    "late-boot 30 --count 3",
    "Make the next instances refuse SSH for SECONDS after they boot.",
    click.Argument(["seconds"], type=_SECONDS),
    _count,
)
_kind(
    "dead-sshd i-0abc",
    "Make INSTANCE_ID, or else the next instances, refuse SSH for good.",
    click.Argument(["instance_id"], required=False),
    _count,
    click.Option(["--silent"], is_flag=True, help="With INSTANCE_ID: time out instead."),
)
_kind(
    "spot-notice i-0abc --seconds 30",
    "Give a spot instance its interruption notice, and then terminate it.",
    click.Argument(["instance_id"]),
    click.Option(["--seconds"], type=_SECONDS, default=120, help="The notice.  [default: 120]"),
)
_kind(
    "throttling 20",
    "Answer the next CALLS to EC2 with RequestLimitExceeded.",
    click.Argument(["calls"], type=_WHOLE),
)
_kind(
    "lost-reply --count 7",
    "Carry out a launch, and hang up instead of answering.",
    click.Option(["--count"], type=_WHOLE, default=1, help="Replies.  [default: 1]"),
)
_kind(
    "expired-credentials --after 10",
    "Refuse every call, as when temporary credentials run out.",
    click.Option(["--after"], type=_WHOLE, default=0, help="This many calls.  [default: 0]"),
)
_kind("dies-pending", "Terminate the next instances while they are pending.", _count)
_kind(
    "full-disk 50",
    "Give the next instances only MEGABYTES of room under /opt.",
    click.Argument(["megabytes"], type=click.IntRange(1)),
    _count,
)
_kind(
    "cut-download --times 2",
    "Reset the next instances' downloads after their first megabyte.",
    click.Option(["--times"], type=_WHOLE, default=1, help="On each.  [default: 1]"),
    _count,
)
_kind("freeze i-0abc", "Halt every process of an instance.", click.Argument(["instance_id"]))
_kind(
    "partition i-0abc",
    "Cut an instance off from the others. This machine still reaches it.",
    click.Argument(["instance_id"]),
)
_kind("clear", "End every fault.")
