"""The `daskops` command, and the one place where errors become exit codes."""

import gc
import sys

import click

from daskops.cli import access, account, ansible, changes, images, jobs, lifecycle, sandbox, work
from daskops.cli.session import Session
from daskops.model.errors import DaskopsError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="daskops")
def cli() -> None:
    """Dask clusters on EC2, or on machines you already have.

    Start with `daskops up`, and end with `daskops destroy`.
    """


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete daskops's commands and options.

    Example: eval "$(daskops completion bash)"
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(cli, {}, "daskops", "_DASKOPS_COMPLETE").source())


for _module in (lifecycle, changes, access, work, jobs, ansible, images, account):
    for _command in _module.COMMANDS:
        cli.add_command(_command)
cli.add_command(sandbox.sandbox)


def main() -> None:
    gc.set_threshold(100_000)  # collecting is a sixth of the time that imports take
    arguments = sys.argv[1:]
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    session = Session(as_json="--json" in own)
    session.guard.start(session.interrupted)
    try:
        code = cli.main(arguments, "daskops", standalone_mode=False, obj=session)
    except click.ClickException as error:
        error.show()
        session.fail_quietly(error.format_message())
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        session.guard.end_children()
        code = session.interrupted()
    except DaskopsError as error:
        session.fail(str(error), mention_bill=error.exit_code == 1)
        code = error.exit_code
    except OSError as error:
        session.fail(str(error))
        code = 1
    except Exception as error:
        session.fail(f"A fault in daskops: {error!r}")
        raise
    sys.exit(code)
