"""`put` and `get`."""

import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from daskops.agent import files
from daskops.model.errors import InputError
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report, Status
from daskops.pipeline import services
from daskops.pipeline.remote import RunRow, Start, collect, on_each
from daskops.spec.load import Request
from daskops.ssh.connection import Connection


def put(
    request: Request,
    observer: Observer,
    labels: Sequence[str],
    sources: Sequence[str],
    destination: str,
    sudo: bool,
) -> Report:
    _check_names(sources)
    with tempfile.NamedTemporaryFile(prefix="daskops-") as packed:
        try:
            files.pack(sources, packed)
            packed.flush()
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}") from None

        def on(node: Connection, row: RunRow, start: Start) -> None:
            with Path(packed.name).open("rb") as stream:
                collect(node, start(_mover(node, sudo, "put", destination), stream), row, None)
            if row.error and row.stderr:
                row.fail(Cause("put", row.stderr.strip().splitlines()[-1]))

        return on_each(request, observer, labels, on)


def get(
    request: Request,
    observer: Observer,
    labels: Sequence[str],
    sources: Sequence[str],
    destination: str,
    sudo: bool,
) -> Report:
    """From several nodes, each one's files go into a folder named after it."""
    _check_names(sources)
    one = len(labels) == 1 and labels[0] not in ("worker", "workers")

    def on(node: Connection, row: RunRow, start: Start) -> None:
        process = start(_mover(node, sudo, "get", *sources), subprocess.DEVNULL)
        assert process.stdout and process.stderr
        alone = one and labels[0] != node.login.node.group
        try:
            files.unpack(process.stdout, destination if alone else f"{destination}/{row.name}/")
            row.exit_code, row.status = 0, Status.READY
        except (OSError, tarfile.TarError) as error:
            process.stdout.close()
            said = process.stderr.read().decode(errors="replace").strip().splitlines()
            ours = isinstance(error, OSError) and error.errno
            row.fail(Cause("get", str(error) if ours or not said else said[-1]))

    return on_each(request, observer, labels, on)


def _mover(node: Connection, sudo: bool, action: str, *paths: str) -> list[str]:
    source = services.agent_script("files").decode()
    command = [node.host.python, "-ISc", source, action, node.host.workdir, *paths]
    return node.argv(node.as_root(command) if sudo else node.as_service(command))


def _check_names(sources: Sequence[str]) -> None:
    names = [Path(source).name for source in sources]
    for name in {each for each in names if names.count(each) > 1}:
        raise InputError(f"Two of the files are named {name}, and one would replace the other.")
