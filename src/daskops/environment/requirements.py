"""Reading requirements.txt, and the `pip:` section of an environment.yml."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from daskops.environment import sources
from daskops.environment.wish import OTHER_SYSTEMS, Project, Wish
from daskops.model.errors import InputError
from daskops.spec import document
from daskops.spec.layers import without_credentials
from daskops.spec.load import absolute

OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url"}
SHORT |= {"-f": "--find-links"}
PASSED_ON = (
    "--index-url",
    "--extra-index-url",
    "--no-index",
    "--no-binary",
    "--only-binary",
    "--pre",
)
WITHOUT_EFFECT = ("--prefer-binary", "--require-hashes", "--trusted-host", "--no-cache-dir")
ARCHIVES = (".whl", ".tar.gz", ".zip")


class Reader:
    """Adds requirement lines to a wish."""

    def __init__(self, wish: Wish) -> None:
        self.wish = wish
        self._by_name: list[str] = []
        self._dropped: list[str] = []
        self._read: set[tuple[Path, bool]] = set()

    def file(self, path: Path, constraints: bool = False) -> None:
        if (path.resolve(), constraints) in self._read:
            return
        self._read.add((path.resolve(), constraints))
        content = document.read_limited(path)
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
        self.lines(path, _logical_lines(text), constraints)

    def lines(
        self, path: Path, lines: Iterable[tuple[int, str]], constraints: bool = False
    ) -> None:
        for number, line in lines:
            where = f"{path}, line {number}"
            line = re.sub(r"\s+--hash[=\s]\S+", "", re.sub(r"(^|\s)#.*", "", line)).strip()
            line = sources.expand(line, where)
            if option := OPTION.fullmatch(line):
                name, value = SHORT.get(option[1], option[1]), option[2].strip("'\"")
                self._option(name, value, path.parent, where, constraints)
            elif line and constraints:
                self.wish.constraints.append(str(_parse(line, where)))
            elif line:
                self._requirement(line, path.parent, where)

    def finish(self) -> None:
        if self._by_name:
            self.wish.notes.append(
                "These packages name files that are not on this machine, and are installed by "
                f"name: {', '.join(self._by_name)}"
            )
        if self._dropped:
            self.wish.notes.append(f"Left out, as not for Linux nodes: {', '.join(self._dropped)}")

    def _option(self, name: str, value: str, folder: Path, where: str, constraints: bool) -> None:
        if name in ("--requirement", "--constraint"):
            if re.match(r"https?://", value):
                raise InputError(f"{where}: {name} needs a file on this machine, not a URL.")
            self.file(_local(value, folder), constraints or name == "--constraint")
        elif name == "--editable":
            self._requirement(value, folder, where)
        elif name == "--find-links":
            location = value if "://" in value else _local(value, folder).as_uri()
            self.wish.pip_options.append(f"{name} {location}")
        elif name in PASSED_ON:
            self.wish.pip_options.append(f"{name} {value}".strip())
        elif name not in WITHOUT_EFFECT:
            raise InputError(f"{where}: daskops does not support the option {name}.")

    def _requirement(self, line: str, folder: Path, where: str) -> None:
        if line.startswith("git+"):
            self.wish.projects.append(Project(line))
        elif re.match(r"https?://", line):
            self.wish.pypi.append(line)
        elif re.match(r"[.~/]|file:|[\w.-]+/|[^\s@]+(\.whl|\.tar\.gz)$", line):
            location, bracket, extras = line.partition("[")
            self._path(_local(location, folder), bracket + extras, where)
        else:
            self._named(_parse(line, where), folder, where)

    def _named(self, wanted: Requirement, folder: Path, where: str) -> None:
        name = canonicalize_name(wanted.name)
        extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        # daskops is the client's tool, and a package of that name on an index is not ours.
        if name == "daskops":
            return
        if re.fullmatch(OTHER_SYSTEMS, name):
            self._dropped.append(wanted.name)
        elif wanted.url and wanted.url.startswith("git+"):
            self.wish.projects.append(Project(wanted.url, extras))
        elif not wanted.url or not wanted.url.startswith("file:"):
            self.wish.pypi.append(str(wanted))
        elif (path := _local(wanted.url, folder)).exists():
            self._path(path, extras, where)
        else:  # `pip freeze` in a conda environment names conda-forge's build folders
            self._by_name.append(wanted.name)
            self.wish.pypi.append(wanted.name + extras)

    def _path(self, path: Path, extras: str, where: str) -> None:
        project = any((path / name).exists() for name in ("pyproject.toml", "setup.py"))
        if not project and not (path.is_file() and path.name.endswith(ARCHIVES)):
            raise InputError(f"{where}: {path} is neither a Python project nor a package file.")
        self.wish.projects.append(Project(str(path), extras))


def read(path: Path) -> Wish:
    reader = Reader(Wish())
    reader.file(path)
    reader.finish()
    return reader.wish


def _logical_lines(text: str) -> Iterable[tuple[int, str]]:
    held = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            held += line[:-1]
        else:
            yield number, held + line
            held = ""


def _parse(line: str, where: str) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        conda_style = re.fullmatch(r"[\w.-]+=[^=].*", line)
        hint = (
            " pip pins with ==; conda's packages go in an environment.yml." if conda_style else ""
        )
        problem = f"{where}: {line!r} is not a pip requirement.{hint}"
        raise InputError(without_credentials(problem)) from None


def _local(location: str, folder: Path) -> Path:
    path = unquote(urlsplit(location).path) if location.startswith("file:") else location
    return Path(absolute(path, folder))
