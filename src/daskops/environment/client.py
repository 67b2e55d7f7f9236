"""The client: the Python that will send work to the cluster, whose versions the cluster follows."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from packaging.utils import canonicalize_name

from daskops.environment import inspect_client, requirements
from daskops.environment.wish import Wish
from daskops.model.errors import InputError
from daskops.model.lock import Lock

# Dask, and what it serialises with. These must agree between the client and the cluster.
SHARED = (
    "dask",
    "distributed",
    "cloudpickle",
    "msgpack",
    "tornado",
    "toolz",
    "lz4",
    "numpy",
    "pandas",
    "pyarrow",
)


@dataclass(frozen=True)
class Client:
    python: str
    executable: str
    prefix: str
    conda: bool
    packages: dict[str, Any]
    description: str

    @classmethod
    def this_interpreter(cls) -> Self:
        return cls._of(inspect_client.describe(), "this Python")

    @classmethod
    def active(cls) -> Self:
        """The active virtual or conda environment, else daskops's own."""
        for variable, kind in (("VIRTUAL_ENV", "virtual"), ("CONDA_PREFIX", "conda")):
            python = Path(os.environ.get(variable) or os.devnull, "bin", "python")
            if python.exists():
                return cls._of(_describe(python), f"the active {kind} environment")
        return cls._of(inspect_client.describe(), "daskops's own environment")

    @classmethod
    def _of(cls, facts: dict[str, Any], description: str) -> Self:
        packages = {
            str(canonicalize_name(name)): each for name, each in facts.pop("packages").items()
        }
        return cls(**facts, packages=packages, description=f"{description} ({facts['prefix']})")

    @property
    def shared(self) -> dict[str, str]:
        # A local suffix, as in 2.1.0+mkl, names a build that no index has.
        present = (name for name in SHARED if name in self.packages)
        return {name: self.packages[name]["version"].partition("+")[0] for name in present}

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.python, self.shared]).encode()).hexdigest()[:16]

    def essentials(self) -> Wish:
        """The default environment."""
        shared = self.shared
        return Wish(pypi=[f"{name}=={shared[name]}" if name in shared else name for name in SHARED])

    def everything(self) -> Wish:
        """All that the client has installed."""
        wish = Wish(exact=True, exported_elsewhere=sys.platform != "linux")
        reader = requirements.Reader(wish)
        from_pip = {
            name: facts
            for name, facts in self.packages.items()
            if not self.conda or facts["installer"] not in ("conda", "")
        }
        reader.lines(Path(self.prefix), enumerate(map(_frozen, sorted(from_pip.items())), 1))
        reader.finish()
        records = [json.loads(p.read_bytes()) for p in Path(self.prefix).glob("conda-meta/*.json")]
        wish.conda = [f"{record['name']}=={record['version']}" for record in records]
        return wish

    def mismatches(self, lock: Lock) -> dict[str, tuple[str, str | None]]:
        """Python and the shared packages that differ: the client's version, and the cluster's."""
        ours = {"python": self.python, **self.shared}
        theirs = {"python": lock.python, **lock.versions()}
        return {
            name: (version, theirs.get(name))
            for name, version in ours.items()
            if theirs.get(name) != version
        }


def _describe(python: Path) -> dict[str, Any]:
    argv = [str(python), "-I", inspect_client.__file__]
    try:
        done = subprocess.run(
            argv, input="", capture_output=True, text=True, timeout=120, check=False
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{python} did not list its packages within 120 s.") from None
    if done.returncode:
        raise InputError(f"Cannot list the packages of {python}: {done.stderr.strip()[-500:]}")
    facts: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return facts


def _frozen(package: tuple[str, Any]) -> str:
    """A requirement for this same package, from wherever it came."""
    name, facts = package
    origin = facts["origin"]
    inner = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    if vcs := origin.get("vcs_info"):
        return f"{name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}{inner}"
    if url := origin.get("url"):
        return f"{name} @ {url}"
    return f"{name}=={facts['version'].partition('+')[0]}"
