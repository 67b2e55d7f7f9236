"""What the user wants installed, whichever kind of file said so."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from packaging.utils import canonicalize_name

from daskops.spec.layers import without_credentials

# Packages that exist only to serve macOS or Windows, by their conda or PyPI name.
OTHER_SYSTEMS = (
    r"appnope|appscript|pyobjc.*|python\.app|.*_osx-(64|arm64)|cctools.*|ld64.*|sigtool.*|tapi"
    r"|pywin32.*|pywinpty|winpty|win_inet_pton|win32.*|vc|vc14_runtime|vcomp14|vs20\d\d.*|ucrt"
    r"|m2w64-.*|msys2-.*|libwinpthread"
)


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


@dataclass(frozen=True)
class Project:
    """Source code to build into a wheel: a folder, or a git URL."""

    source: str
    extras: str = ""  # as in "[plots]"

    @property
    def remote(self) -> bool:
        return self.source.startswith("git+")


@dataclass
class Wish:
    channels: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    pypi: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    pip_options: list[str] = field(default_factory=list)  # lines such as "--index-url URL"
    projects: list[Project] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    exported_elsewhere: bool = False  # known to come from macOS or Windows
    exact: bool = False  # the PyPI pins hold even where packages' own requirements disagree
    notes: list[str] = field(default_factory=list)

    def asks_for(self, name: str) -> bool:
        return name in map(name_of, [*self.pypi, *self.conda])

    def without(self, *names: str) -> Self:
        return replace(
            self,
            pypi=[each for each in self.pypi if name_of(each) not in names],
            conda=[each for each in self.conda if name_of(each) not in names],
        )

    def digest(self, *extra: object) -> str:
        """Changes when the request does: not with order, comments or a new password."""
        content = {
            key: sorted(map(str, value)) if key in ("conda", "pypi", "constraints") else value
            for key, value in asdict(self).items()
            if key not in ("notes", "projects", "variables")
        }
        remote = [asdict(project) for project in self.projects if project.remote]
        text = without_credentials(json.dumps([content, remote, extra], sort_keys=True))
        return hashlib.sha256(text.encode()).hexdigest()[:16]
