"""A solved environment: the exact files that one platform's nodes install."""

import hashlib
from typing import Literal

from pydantic import BaseModel


class Package(BaseModel, frozen=True):
    kind: Literal["conda", "pypi"]
    name: str
    version: str
    provides: str = ""  # its name on PyPI, if it is a Python package
    filename: str
    url: str  # holds no credentials; empty for a file that is sent from the user's machine
    sha256: str


class Lock(BaseModel, frozen=True):
    platform: str
    packages: list[Package]  # on every node
    head_packages: list[Package]  # JupyterLab, and what only it needs
    tools: dict[str, Package]  # micromamba, uv and supervisor, which live outside the environment

    @property
    def id(self) -> str:
        """Names the environment's folder. Equal ids mean equal packages."""
        digests = sorted(package.sha256 for package in self.packages)
        return hashlib.sha256(" ".join([self.platform, *digests]).encode()).hexdigest()[:12]

    @property
    def python_version(self) -> str:
        return next(package.version for package in self.packages if package.name == "python")

    @property
    def python(self) -> str:
        return ".".join(self.python_version.split(".")[:2])

    def versions(self) -> dict[str, str]:
        """The Python packages of every node. A wheel overrides conda's copy, so it comes last."""
        return {each.provides: each.version for each in self.packages if each.provides}


class Locks(BaseModel):
    """A cluster's locks, with digests of what they were solved from."""

    format: Literal[1] = 1
    request: str  # the environment file, and all that it refers to
    client: str  # the client's Python and Dask
    made_in: str | None = None  # with `environment: client`, the machine and environment
    platforms: dict[str, Lock] = {}
