"""Reading a conda environment.yml."""

import re
from pathlib import Path
from typing import Any

from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from daskops.environment import requirements, sources
from daskops.environment.wish import Wish
from daskops.model.errors import InputError, did_you_mean
from daskops.spec import document
from daskops.spec.document import Document
from daskops.spec.layers import without_credentials

KEYS = ("name", "channels", "dependencies", "prefix", "variables", "platforms", "category")
# Using these channels means accepting Anaconda's terms of service.
ANACONDA = re.compile(r"defaults|main|anaconda|r|https?://repo\.\w+\.com/pkgs/\w+/?")


def read(path: Path, anaconda_defaults: bool) -> Wish:
    file = document.read(path)
    for name in file.data.keys() - set(KEYS):
        raise InputError(f"{file.where((name,))}: unknown key {name}. {did_you_mean(name, KEYS)}")
    wish = Wish(variables=_variables(file))
    wish.exported_elsewhere = bool(re.match(r"/Users/|\w:\\", str(file.data.get("prefix"))))
    named = [sources.expand(str(name), str(path)) for name in _list(file, "channels")]
    pip = requirements.Reader(wish)
    for index, entry in enumerate(_list(file, "dependencies")):
        key = ("dependencies", index)
        if isinstance(entry, dict) and list(entry) == ["pip"] and not isinstance(entry["pip"], str):
            lines = enumerate(entry["pip"] or [])
            pip.lines(path, [(file.lines.get((*key, "pip", i), 0), str(x)) for i, x in lines if x])
        elif entry is not None:
            channel, _, rest = _checked(entry, file.where(key)).rpartition("::")
            skipped = ANACONDA.fullmatch(channel) and not anaconda_defaults
            wish.conda.append(rest if skipped or channel == "defaults" else entry)
            named += [channel] if channel else []
    pip.finish()
    _choose_channels(wish, named, anaconda_defaults)
    return wish


def _choose_channels(wish: Wish, named: list[str], anaconda_defaults: bool) -> None:
    named = [name for name in dict.fromkeys(named) if name != "nodefaults"]
    skipped = [name for name in named if ANACONDA.fullmatch(name) and not anaconda_defaults]
    if skipped:
        wish.notes.append(
            f"Using conda-forge in place of {', '.join(skipped)}, which is under Anaconda's terms "
            "of service. To accept them, set `packages: {anaconda_defaults: true}`."
        )
    kept = ["main" if name == "defaults" else name for name in named if name not in skipped]
    # Channels such as bioconda build on conda-forge, and the tools that nodes need are there.
    has_forge = any(name.rstrip("/").endswith("conda-forge") for name in kept)
    wish.channels = kept if has_forge else [*kept, "conda-forge"]


def _list(file: Document, key: str) -> list[Any]:
    value = file.data.get(key) or []
    if not isinstance(value, list):
        raise InputError(f"{file.where((key,))}: {key} must be a list, one `- item` a line.")
    return value


def _variables(file: Document) -> dict[str, str]:
    table = file.data.get("variables") or {}
    if not isinstance(table, dict) or not all(re.fullmatch(r"[A-Za-z_]\w*", k) for k in table):
        raise InputError(f"{file.where(('variables',))}: expected lines of the form NAME: value.")
    return {name: str(value or "") for name, value in table.items()}


def _checked(entry: object, where: str) -> str:
    try:
        if isinstance(entry, str):
            MatchSpec(entry)
            return entry
    except InvalidMatchSpecError:
        pass
    raise InputError(without_credentials(f"{where}: {entry!r} is not a conda package spec."))
