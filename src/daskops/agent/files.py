"""Packs and unpacks files for `put` and `get`. Runs on nodes, and is imported at the other end."""

from __future__ import annotations

import io
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

START = b"daskops-files\n"  # what a login script prints comes before it
END = ".daskops-end"  # the last member. A stream that is cut between members looks whole without.


class Watched(io.RawIOBase):
    """A pipe that tells of each piece that comes through it."""

    def __init__(self, pipe: IO[bytes], on_piece: Callable[[], object]) -> None:
        self._pipe, self._on_piece = pipe, on_piece

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = os.readv(self._pipe.fileno(), [buffer])
        self._on_piece()
        return size


def pack(sources: Sequence[str], stream: IO[bytes]) -> None:
    """As with scp, a link is replaced by what it leads to."""
    stream.write(START)
    with tarfile.open(fileobj=stream, mode="w|", dereference=True, bufsize=1 << 16) as tar:
        for source in sources:
            path = os.path.abspath(os.path.expanduser(source))  # noqa: PTH100, PTH111 (keeps links)
            tar.add(path, Path(path).name or "root")
        tar.addfile(tarfile.TarInfo(END))


def unpack(pipe: IO[bytes], destination: str, on_progress: Callable[[], object]) -> None:
    """As cp -r does, but nothing is replaced until all has arrived."""
    target = Path(destination).expanduser()
    into = target.is_dir() or destination.endswith("/")
    folder = target if into else target.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".daskops-") as name:
        _extract(io.BufferedReader(Watched(pipe, on_progress)), Path(name), on_progress)
        arrived = list(Path(name).iterdir())
        for each in arrived:
            _merge(each, target / each.name if into or arrived[1:] else target, on_progress)


def _extract(stream: IO[bytes], folder: Path, on_progress: Callable[[], object]) -> None:
    while (line := stream.readline()) and not line.endswith(START):
        pass
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 20) as tar:
        for member in tar:
            on_progress()
            path = folder / member.name
            if member.name == END:
                return
            if member.name.startswith("/") or ".." in path.relative_to(folder).parts:
                raise OSError(f"an unexpected name arrived: {member.name!r}")
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.isfile() and (content := tar.extractfile(member)):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
                path.chmod(member.mode & 0o777)
                os.utime(path, (member.mtime, member.mtime))
    raise OSError("the transfer was cut short")


def _merge(source: Path, target: Path, on_progress: Callable[[], object]) -> None:
    on_progress()
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for each in list(source.iterdir()):
            _merge(each, target / each.name, on_progress)
    else:
        target.parent.mkdir(exist_ok=True)
        source.replace(target)


def main(action: str, workdir: str, *paths: str) -> None:
    try:
        os.chdir(workdir)
        if action == "put":
            # The sender cannot see its own progress, since megabytes wait in SSH's buffers.
            unpack(sys.stdin.buffer, paths[0], lambda: os.write(1, b"."))
        else:
            pack(paths, sys.stdout.buffer)
    except PermissionError as error:
        sys.exit(f"{error}. With --sudo this is done as root.")
    except (OSError, tarfile.TarError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
