"""The commands that bake, list and delete images."""

from dataclasses import asdict, astuple

import click

from daskops.cli import options, tables
from daskops.cli.session import Session


@click.command()
@click.argument("image_name", metavar="NAME")
@options.account
@click.option(
    "--type", "instance_type", metavar="TYPE", help="The builder's type, else the head's."
)
@options.software
@options.timeout
@options.yes
@options.json
@click.pass_obj
def bake(
    session: Session,
    image_name: str,
    instance_type: str | None,
    environment: str | None,
    ami: str | None,
    timeout: float,
) -> None:
    """Build an image that holds the spec's environment, for `image: NAME`.

    Example: daskops bake imaging --environment environment.yml
    """
    flags = options.without_unset({"head": {"type": instance_type}})
    request = session.request(flags | options.software_flags(environment, ami))
    from daskops.environment.client import Client
    from daskops.pipeline import bake as pipeline

    image = pipeline.bake(request, image_name, timeout, Client.active(), session)
    session.end_progress()
    if session.as_json:
        session.document({"ok": True, **asdict(image)})
    else:
        click.echo(f"Baked {image.name} as {image.image_id}. To use it, set `image: {image.name}`.")
        click.echo(f"Its snapshot is billed until: daskops images delete {image.name}")


@click.group(invoke_without_command=True)
@options.account
@options.json
@click.pass_context
def images(context: click.Context) -> None:
    """List baked images, or delete one.

    Example: daskops images
    """
    if context.invoked_subcommand:
        return
    session: Session = context.obj
    request = session.finding(needs_name=False)
    from daskops.pipeline import catalogue

    where, found = catalogue.listing(request)
    if session.as_json:
        session.document({"ok": True, "images": [asdict(each) for each in found]})
    elif found:
        headings = ("NAME", "IMAGE", "ARCHITECTURE", "OWNER", "CREATED", "STATE")
        rows = [[*map(tables.printable, astuple(each))] for each in found]
        tables.print_table(headings, rows)
    else:
        click.echo(f"No baked images in {where}.")


@images.command()
@click.argument("image_name", metavar="NAME")
@options.account
@options.yes
@options.json
@click.pass_obj
def delete(session: Session, image_name: str) -> None:
    """Delete a baked image and its snapshots.

    Example: daskops images delete imaging
    """
    request = session.finding(needs_name=False)
    from daskops.pipeline import catalogue

    deleted = catalogue.delete(request, image_name, session)
    if session.as_json:
        session.document({"ok": True, "deleted": deleted})
    else:
        click.echo(f"Deleted {', '.join(deleted)}.")


COMMANDS = (bake, images)
