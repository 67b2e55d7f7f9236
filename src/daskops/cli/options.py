"""The options that commands share. They fill in the session, and pass no argument."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from daskops.cli.session import Session

F = TypeVar("F", bound=Callable[..., Any])


def _into_session(*names: str, **settings: Any) -> Callable[[F], F]:
    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        session: Session = context.obj
        if context.resilient_parsing:  # a shell is asking for completions
            return
        if option.name == "key" and value:
            session.flags["ssh"] = {"key": str(value.expanduser().absolute())}
        elif option.name in ("name", "region", "owner", "local"):
            session.flags |= {} if value is None else {option.name: value}
        elif value:
            setattr(session, str(option.name), value)

    return click.option(*names, callback=keep, expose_value=False, **settings)


def account(command: F) -> F:
    command = _into_session("--region", "--region-name", "region", help="The AWS region.")(command)
    return _into_session(
        "--file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="The spec. By default $CLUSTERFILE, or ./cluster.yaml.",
    )(command)


def cluster(command: F) -> F:
    for option in (
        _into_session("--local/--no-local", default=None, help="The cluster on this machine."),
        _into_session(
            "--key",
            "--keypair",
            "key",
            type=click.Path(dir_okay=False, path_type=Path),
            help="The private SSH key.",
        ),
        _into_session("--owner", help="Whose cluster it is, if a colleague's."),
        _into_session("--name", help="The cluster's name."),
    ):
        command = option(command)
    return account(command)


def json(command: F) -> F:
    text = "Print one JSON document on standard output."
    return _into_session("--json", "as_json", is_flag=True, help=text)(command)


def yes(command: F) -> F:
    return _into_session("-y", "--yes", is_flag=True, help="Answer yes to every question.")(command)


def timeout(command: F) -> F:
    return click.option(
        "--timeout",
        type=click.FloatRange(1, 86400),
        default=900,
        show_default=True,
        metavar="SECONDS",
        help="How long each step may take on each node.",
    )(command)


def software(command: F) -> F:
    return click.option(
        "--environment",
        metavar="FILE",
        help="An environment.yml or a requirements.txt, or `client` to mirror this machine's.",
    )(click.option("--ami", metavar="IMAGE", help="A stock or baked image, or an AMI id.")(command))


def software_flags(environment: str | None, ami: str | None) -> dict[str, Any]:
    from daskops.spec import load

    setting = environment and load.environment_setting(environment, Path.cwd())
    return without_unset({"environment": setting, "image": ami})


def without_unset(flags: dict[str, Any]) -> dict[str, Any]:
    inner = {k: without_unset(v) if isinstance(v, dict) else v for k, v in flags.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}


def nested(*settings: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys in the spec's shape, less those that are None."""
    from daskops.spec import layers

    return layers.nested({k: v for each in settings for k, v in each.items() if v is not None})
