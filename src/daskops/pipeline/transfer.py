"""`put` and `get`."""

import contextlib
import subprocess
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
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
    seconds: float,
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
                process = start(_mover(node, sudo, "put", destination), stream)
                with _while_moving(node, process, seconds, row) as hear:
                    assert process.stdout
                    files.Watched(process.stdout, hear).readall()
                    collect(node, process, row, None)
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
    seconds: float,
) -> Report:
    """From several nodes, each one's files go into a folder named after it."""
    _check_names(sources)
    one = len(labels) == 1 and labels[0] not in ("worker", "workers")

    def on(node: Connection, row: RunRow, start: Start) -> None:
        process = start(_mover(node, sudo, "get", *sources), subprocess.DEVNULL)
        assert process.stdout and process.stderr
        alone = one and labels[0] != node.login.node.group
        with _while_moving(node, process, seconds, row) as hear:
            try:
                target = destination if alone else f"{destination}/{row.name}/"
                files.unpack(process.stdout, target, hear)
                row.exit_code, row.status = 0, Status.READY
            except (OSError, tarfile.TarError) as error:
                process.stdout.close()
                said = process.stderr.read().decode(errors="replace").strip().splitlines()
                ours = isinstance(error, OSError) and error.errno
                row.fail(Cause("get", str(error) if ours or not said else said[-1]))

    return on_each(request, observer, labels, on)


@contextlib.contextmanager
def _while_moving(
    node: Connection, process: "subprocess.Popen[bytes]", seconds: float, row: RunRow
) -> Iterator[Callable[[], None]]:
    """End a transfer that tells of no progress. SSH would not notice a hung mount."""
    done, ended, heard = threading.Event(), threading.Event(), time.monotonic()

    def hear() -> None:
        nonlocal heard
        heard = time.monotonic()

    def watch() -> None:
        while not done.wait(heard + seconds - time.monotonic()):
            if time.monotonic() >= heard + seconds:
                ended.set()
                process.terminate()  # which sudo passes on
                return node.close()  # a shared connection holds the process's pipes too

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield hear
    finally:
        done.set()
        watcher.join()
    if ended.is_set() and row.error:
        row.exit_code = None
        row.fail(Cause("transfer", f"no byte moved for {seconds:.0f} s. Has a disk or mount hung?"))


def _mover(node: Connection, sudo: bool, action: str, *paths: str) -> list[str]:
    source = services.agent_script("files").decode()
    command = [node.host.python, "-ISc", source, action, node.host.workdir, *paths]
    return node.argv(node.as_root(command) if sudo else node.as_service(command))


def _check_names(sources: Sequence[str]) -> None:
    names = [Path(source).name for source in sources]
    for name in {each for each in names if names.count(each) > 1}:
        raise InputError(f"Two of the files are named {name}, and one would replace the other.")
