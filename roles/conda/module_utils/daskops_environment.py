"""An installed environment, and the manifests that say whether it is whole.

An environment has a `base` layer, which is the same on every node, and on the head a `head` layer.
A layer's manifest is written last, so a layer without one is half made.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.module_utils.daskops_files import Failure, write

LAYERS = ("base", "head")
# These change in ordinary use. They are shipped, and not checked.
VOLATILE = re.compile(r"\.pyc$|^conda-meta/history$|\.cache$|/cache/")


def run(argv: list[Any], what: str, variables: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        argv,
        env={**os.environ, "LC_ALL": "C.UTF-8", **(variables or {})},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise Failure(f"cannot {what}: " + "\n".join(done.stdout.strip().splitlines()[-20:]))


def name_of(package: str) -> str:
    """The name in `numpy-2.0.dist-info` or `numpy-2.0-py311_0.json`."""
    name = package.rsplit("-", 2)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def parts_of(index: Mapping[str, Any]) -> list[dict[str, str]]:
    """The files of a packed environment. Older images and heads hold it as one."""
    return list(index.get("parts") or [index["archive"]])


class Environment:
    def __init__(self, prefix: Path, lock_id: str) -> None:
        self.prefix = prefix
        self.id = lock_id
        self.path = prefix / "envs" / lock_id
        self.scratch = prefix / "envs" / ".scratch"
        self.index = prefix / "share" / f"{lock_id}.json"  # describes the packed environment

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep out a run that was interrupted and is still going, and lend an empty scratch."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with (self.path.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def manifest(self, layer: str) -> Any:
        try:
            return json.loads((self.path / ".daskops" / f"{layer}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def record(self, layer: str, files: Iterable[str], packages: Iterable[str], id: str) -> None:
        sizes = {name: size for name in files if (size := self._size(name)) is not None}
        manifest = {"id": id, "packages": sorted(packages), "files": sizes}
        write(self.path / ".daskops" / f"{layer}.json", json.dumps(manifest).encode(), 0o644)

    def files(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self.path):
            links = [name for name in folders if Path(folder, name).is_symlink()]
            inside = folder[len(str(self.path)) + 1 :]
            yield from (f"{inside}/{name}" if inside else name for name in [*names, *links])

    def packages(self) -> dict[str, Path]:
        patterns = ("conda-meta/*.json", "lib/python*/site-packages/*.dist-info")
        return {path.name: path for pattern in patterns for path in self.path.glob(pattern)}

    def hand_installed(self) -> set[str]:
        manifests = filter(None, map(self.manifest, LAYERS))
        return self.packages().keys() - {name for each in manifests for name in each["packages"]}

    def damage(self, layer: str) -> list[str]:
        """The layer's files that are missing or have the wrong size."""
        manifest = self.manifest(layer)
        sizes = manifest["files"].items()
        wrong = [n for n, size in sizes if not VOLATILE.search(n) and self._size(n) != size]
        # Putting back a package that someone has replaced would mix two versions of it.
        replaced = wrong and {name_of(each) for each in self.hand_installed()}
        return [] if replaced and replaced & set(map(name_of, manifest["packages"])) else wrong

    def whole(self, layer: str, id: str) -> bool:
        manifest = self.manifest(layer)
        return bool(manifest) and manifest["id"] == id and not self.damage(layer)

    def faults(self) -> list[str]:
        """The first few things that are wrong with it, for a report."""
        layers = list(filter(self.manifest, LAYERS))
        damaged = [name for layer in layers for name in self.damage(layer)]
        return damaged[:5] if layers else [f"{self.path} is not there"]

    def linked(self, link: Path) -> bool:
        return link.is_symlink() and link.readlink() == self.path

    def switch_to(self, link: Path) -> list[str]:
        """Point the node at this environment, and return what the user should know."""
        if self.linked(link):
            return []
        # What the node used until now stays: its services are still running from it.
        kept = {self.id, *(each.resolve().name for each in self.prefix.glob("node*/env"))}
        draft = link.with_name(".env-new")
        draft.unlink(missing_ok=True)
        draft.symlink_to(self.path)
        draft.replace(link)
        notes = []
        for path in self.path.parent.glob("[!.]*"):
            other = Environment(self.prefix, path.name)
            added = other.hand_installed() if other.manifest("base") else set()
            if added and other.id != self.id:
                names = ", ".join(sorted(set(map(name_of, added))))
                notes.append(f"Installed by hand, and left behind in {path}: {names}")
            elif other.id not in kept:
                other.remove()
        return notes

    def archive(self) -> Any:
        try:
            return json.loads(self.index.read_bytes())
        except (OSError, ValueError):
            return None

    def remove_archive(self) -> None:
        if index := self.archive():
            self.index.unlink()
            for part in parts_of(index):
                shutil.rmtree(self.index.parent / part["sha256"], ignore_errors=True)

    def remove(self) -> None:
        self.remove_archive()
        (self.path / ".daskops" / "base.json").unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def _size(self, name: str) -> int | None:
        try:
            return os.lstat(f"{self.path}/{name}").st_size
        except OSError:
            return None
