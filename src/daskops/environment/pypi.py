"""Solving the PyPI half of an environment, on top of what conda provides."""

import hashlib
import re
import sys
import tempfile
import tomllib
import urllib.request
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from daskops.environment import uv
from daskops.environment.conda import Target
from daskops.model.errors import InputError
from daskops.model.lock import Package
from daskops.spec.layers import without_credentials
from daskops.spec.schema import Packages

MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}


@dataclass(frozen=True)
class Solver:
    target: Target
    python: str
    packages: Packages
    options: Sequence[str] = ()
    provided: Mapping[str, str] = field(default_factory=dict)  # by conda
    overrides: Sequence[str] = ()

    def solve(
        self, wanted: Sequence[str], constraints: Sequence[str], preferred: Mapping[str, str]
    ) -> list[Package]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            stand_ins = {n: _stand_in(folder, n, v) for n, v in self.provided.items() if _valid(v)}
            fixed = [f"{name} @ {wheel.as_uri()}" for name, wheel in stand_ins.items()]
            options = [line for line in self.options if line != "--pre"]
            (folder / "wanted.in").write_text("\n".join([*options, *wanted]))
            (folder / "constraints.in").write_text("\n".join([*constraints, *fixed]))
            (folder / "overrides.in").write_text("\n".join(self.overrides))
            # uv keeps to the versions in an existing output file wherever it can.
            (folder / "pylock.toml").write_text(_as_pylock(preferred))
            uv.run(
                self._arguments(),
                folder,
                self.packages,
                f"The environment cannot be solved for {self.target.platform}",
            )
            solved = tomllib.loads((folder / "pylock.toml").read_text()).get("packages", [])
            return [_package(each, folder) for each in solved if each["name"] not in stand_ins]

    def _arguments(self) -> list[str]:
        glibc = self.target.glibc.replace(".", "_")
        return [
            *("pip", "compile", "wanted.in", "--output-file=pylock.toml"),
            *("--constraints=constraints.in", "--overrides=overrides.in"),
            f"--python={sys.executable}",
            f"--python-version={self.python}",
            f"--python-platform={MACHINES[self.target.platform]}-manylinux_{glibc}",
            *(["--prerelease=allow"] if "--pre" in self.options else []),
        ]


def _valid(version: str) -> bool:
    try:
        Version(version)
    except InvalidVersion:
        return False
    return True


def _stand_in(folder: Path, name: str, version: str) -> Path:
    """An empty wheel that tells the solver that conda has this package, and its needs, in hand."""
    stem = f"{name.replace('-', '_')}-{Version(version)}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {Version(version)}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
    return path


def _as_pylock(versions: Mapping[str, str]) -> str:
    entries = (f'{{name = "{n}", version = "{v}"}}' for n, v in versions.items() if _valid(v))
    return f'lock-version = "1.0"\ncreated-by = "daskops"\npackages = [{", ".join(entries)}]\n'


def _package(entry: dict[str, Any], folder: Path) -> Package:
    # uv lists only wheels that fit the platform. A compiled one is the faster.
    wheels = sorted(entry.get("wheels", []), key=lambda w: _location(w, folder).endswith("any.whl"))
    file = next(iter(wheels), None) or entry.get("archive") or entry.get("sdist")
    if not file:
        raise InputError(
            f"{entry['name']} comes from a folder or a repository that another package names. "
            "List it in the environment file itself."
        )
    url = _location(file, folder)
    return Package(
        kind="pypi",
        name=entry["name"],
        version=entry.get("version", ""),
        provides=entry["name"],
        filename=unquote(urlsplit(url).path.rpartition("/")[2]),
        url=without_credentials(url),
        sha256=file.get("hashes", {}).get("sha256") or _measure(url),
    )


def _location(file: dict[str, Any], folder: Path) -> str:
    return str(file.get("url") or (folder / file["path"]).resolve().as_uri())


def _measure(url: str) -> str:
    """The checksum of a file whose index gives none."""
    try:
        with urllib.request.urlopen(re.sub(r"://[^/]*@", "://", url), timeout=60) as reply:
            return hashlib.file_digest(reply, "sha256").hexdigest()
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(without_credentials(f"Cannot checksum {url}: {error}")) from None
