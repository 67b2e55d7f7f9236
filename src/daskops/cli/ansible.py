"""The commands that give a cluster to the user's own Ansible."""

from pathlib import Path

import click

from daskops.cli import options
from daskops.cli.session import Session


@click.command()
@options.cluster
@options.json
@click.pass_obj
def inventory(session: Session) -> None:
    """Print the running nodes as an Ansible inventory. It holds until their addresses change.

    Example: daskops inventory > hosts.yml
    """
    request, session.quiet = session.finding(), True
    import yaml

    from daskops.converge.inventory import static
    from daskops.pipeline import hosts

    with hosts.listed(request, session, hold=False) as found:
        if session.as_json:
            session.document(static(found))
        else:
            click.echo(yaml.safe_dump(static(found), sort_keys=False, width=10_000), nl=False)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument(
    "playbook_file", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.argument("arguments", metavar="[-- ARGUMENT...]", nargs=-1, type=click.UNPROCESSED)
@options.cluster
@click.pass_obj
def playbook(session: Session, playbook_file: Path, arguments: tuple[str, ...]) -> int:
    """Run a playbook on the cluster. Other arguments and the exit code are ansible-playbook's.

    Example: daskops playbook site.yml -- --check --limit workers
    """
    request, session.quiet = session.finding(), True
    from daskops.converge.playbook import run
    from daskops.pipeline import hosts

    with hosts.listed(request, session, hold=True) as found:
        return run(playbook_file, found, arguments)


COMMANDS = (inventory, playbook)
