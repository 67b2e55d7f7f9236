"""Writing files whole, and only when they differ."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MARKER = ".daskops"  # tells a prefix of ours from a folder of the user's


class Failure(Exception):
    """A cause to show the user as it stands."""


@contextmanager
def reporting(module: Any) -> Iterator[None]:
    """Fail the task with a plain message, where Ansible would show a traceback."""
    os.umask(0o022)
    try:
        yield
    except (Failure, OSError) as error:
        module.fail_json(msg=str(error))


def write(path: Path, content: bytes, mode: int = 0o640) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-", delete=False) as draft:
        draft.write(content)
        os.fchmod(draft.fileno(), mode)
    Path(draft.name).replace(path)


def sync(folder: Path, files: Mapping[str, str], mode: int, check_mode: bool) -> list[str]:
    """Give each named file its content, and return the names that differed.

    A file that starts with #! is executable for whoever can read it.
    """
    changed = []
    for name, text in files.items():
        wanted_mode = mode | (mode & 0o444) >> 2 if text.startswith("#!") else mode
        if not _holds(folder / name, text.encode(), wanted_mode):
            changed.append(name)
            if not check_mode:
                write(folder / name, text.encode(), wanted_mode)
    return changed


def claim(prefix: Path, mode: int, check_mode: bool) -> bool:
    """Make the prefix ours. Its mode guards everything below it."""
    if (prefix / MARKER).exists() and stat.S_IMODE(prefix.stat().st_mode) == mode:
        return False
    if not check_mode:
        prefix.mkdir(mode=mode, parents=True, exist_ok=True)
        prefix.chmod(mode)
        (prefix / MARKER).touch()
    return True


def _holds(path: Path, content: bytes, mode: int) -> bool:
    try:
        found = path.lstat()
        return (
            stat.S_IMODE(found.st_mode) == mode
            and found.st_uid == path.parent.stat().st_uid
            and path.read_bytes() == content
        )
    except OSError:
        return False
