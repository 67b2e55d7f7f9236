"""Writes the notebooks and scripts under some folders to standard output, as a tar.

Runs on the system's Python, so that it works when the environment does not. The last member,
named by the request, says what was passed over.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SUFFIXES = {".ipynb", ".py", ".sh", ".r", ".rmd", ".qmd", ".jl", ".sql", ".md", ".yml", ".yaml"}
SUFFIXES |= {".toml", ".pyx", ".c", ".cpp", ".h", ".cu", ".f90", ".m"}
INSTALLED = ("conda-meta", "pyvenv.cfg")  # these mark a folder as installed software
SKIPPED = ("__pycache__", "node_modules", "site-packages")


def files(root: str, unreadable: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            unreadable.append(error.filename)

    for folder, folders, names in os.walk(root, onerror=note):
        if any(mark in folders or mark in names for mark in INSTALLED):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in SKIPPED]
        paths = (Path(folder, name) for name in names if name[0] != ".")
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def is_script(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES or path.name in ("Makefile", "requirements.txt"):
        return True
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def main(request: dict[str, Any]) -> None:
    unsaved: list[str] = []
    others, room = 0, request["limit"]
    found = [
        (p, label, root) for label, root in request["roots"].items() for p in files(root, unsaved)
    ]
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|gz") as tar:

        def add(name: str, content: bytes, modified: float) -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(modified)
            tar.addfile(member, io.BytesIO(content))

        for path, label, root in sorted(found, key=lambda each: each[0].stat().st_size):
            try:
                if not is_script(path):
                    others += 1
                elif path.stat().st_size > room:
                    unsaved.append(str(path))
                elif hashlib.sha256(content := path.read_bytes()).hexdigest() != request["example"]:
                    room -= len(content)
                    add(f"{label}/{path.relative_to(root)}", content, path.stat().st_mtime)
            except OSError:
                unsaved.append(str(path))
        add(request["summary"], json.dumps({"unsaved": unsaved, "others": others}).encode(), 0)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
