"""The flags of dask-ec2's `up` and `provision`, with the meanings that they had there."""

from collections.abc import Callable
from typing import Any

import click

from daskops.cli.options import F
from daskops.model.node import DEFAULT_GROUP

# Each flag that is only a key of the spec: the key, the value's name, and the help.
KEYS = {
    "--keyname": ("ssh.key_name", "NAME", "The EC2 key pair."),
    "--username": ("ssh.user", "USER", "The login user."),
    "--vpc-id": ("network.vpc", "ID", "The VPC."),
    "--subnet-id": ("network.subnet", "ID", "The subnet."),
    "--iaminstance-name": ("instance_profile", "NAME", "An existing instance profile."),
    "--volume-type": ("volume.type", "TYPE", "The root disk's type."),
    "--volume-size": ("volume.size", "GB", "The root disk's size."),
}
SALT_ONLY = ("ssh-check", "master", "minions", "upload")


def _all(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def machines(command: F) -> F:
    return _all(
        click.option("--count", type=click.IntRange(1), help="Machines, with the head."),
        click.option("--tags", metavar="K:V,K:V", help="Tags for everything that is created."),
        *(click.option(flag, metavar=name, help=text) for flag, (_, name, text) in KEYS.items()),
        click.option("--security-group", metavar="NAME", help="Your own security group."),
        click.option("--security-group-id", metavar="ID", help="The same, by its id."),
        click.option("--provision/--no-provision", default=True, help="Go on after the launch."),
    )(command)


def software(command: F) -> F:
    return _all(
        click.option("--nprocs", type=int, help="Worker processes on each machine."),
        click.option("--notebook/--no-notebook", default=None, help="Run JupyterLab."),
        click.option("--dask/--no-dask", default=True, help="Start Dask in this run."),
        click.option(
            "--anaconda/--no-anaconda",
            default=True,
            help="Install the environment even if neither of those two needs it.",
        ),
        click.option("--source/--no-source", default=None, help="Build Dask from its main branch."),
    )(command)


def salt(command: F) -> F:
    """Accepted, and without effect."""
    flags = (f"--{name}/--no-{name}" for name in SALT_ONLY)
    return _all(*(click.option(each, hidden=True, expose_value=False) for each in flags))(command)


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """The spec's dotted keys that these flags set. One that was not given is None."""
    found = {key: given.get(flag[2:].replace("-", "_")) for flag, (key, *_) in KEYS.items()}
    group = given.get("security_group_id") or given.get("security_group")
    return found | {
        f"workers.{DEFAULT_GROUP}.count": given["count"] - 1 if given.get("count") else None,
        f"workers.{DEFAULT_GROUP}.nprocs": given["nprocs"],
        "network.security_groups": [group] if group else None,
        "tags": _tags(given["tags"]) if given.get("tags") else None,
        "head.jupyter": given["notebook"],
        "packages.dask_from_git": given["source"],
    }


def skipped(given: dict[str, Any]) -> tuple[str, ...]:
    if given["dask"]:
        return ()
    return ("dask",) if given["anaconda"] or given["notebook"] is not False else ("dask", "conda")


def _tags(text: str) -> dict[str, str]:
    pairs = [pair.partition(":") for pair in text.split(",") if pair.strip()]
    for key, colon, _ in pairs:
        if not colon:
            raise click.BadParameter(f"{key!r} is not of the form KEY:VALUE", param_hint="--tags")
    return {key.strip(): value for key, _, value in pairs}
