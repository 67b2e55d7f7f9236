"""From cluster.yaml and flags to a checked Spec."""

import os
import re
import typing
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from daskops.model.errors import InputError, did_you_mean
from daskops.model.node import DEFAULT_GROUP, Node
from daskops.spec import document, layers
from daskops.spec.document import Document, KeyPath
from daskops.spec.layers import Raw
from daskops.spec.schema import CLIENT, Spec

DEFAULT_FILE = Path("cluster.yaml")
AS_GIVEN = ("dask", "vars")
TEXT_TABLES = ("tags", "env")


@dataclass(frozen=True)
class Request:
    """What one command was given: the file, if there is one, and flags in the file's shape."""

    path: Path
    file: Document | None
    flags: Raw = field(default_factory=dict)
    source: str = "Command line"  # of the flags, for messages

    def raw(self, applied: Raw | None = None, applied_file: Raw | None = None) -> Raw:
        base = applied or {}
        if self.file:
            base = layers.with_edits(base, applied_file or {}, self.file.data)
        raw = layers.overlay(base, self._flags_for(base))
        if "name" not in raw and isinstance(raw.get("instances"), list):
            raw["name"] = _name_after_head(self.validate(raw))
        return raw

    def validate(self, raw: Raw) -> Spec:
        try:
            return Spec.model_validate(raw).on_this_machine()
        except ValidationError as error:
            problems = dict.fromkeys(self._describe(each) for each in error.errors())
            raise InputError(layers.without_credentials("\n".join(list(problems)[:10]))) from None

    def _flags_for(self, base: Raw) -> Raw:
        """Worker flags are written for the default group, and fit any spec's only group."""
        groups = base.get("workers")
        if "workers" not in self.flags or not isinstance(groups, dict) or DEFAULT_GROUP in groups:
            return self.flags
        if len(groups) > 1:
            raise InputError(f"The cluster has several worker groups. Edit {self.path} instead.")
        only = next(iter(groups), DEFAULT_GROUP)
        return self.flags | {"workers": {only: self.flags["workers"][DEFAULT_GROUP]}}

    def _describe(self, error: Any) -> str:
        key = tuple(part for part in error["loc"] if part != "[key]")
        key = key[:-1] if key[-2:] == ("type", 0) else key  # one type is read as a list of one
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = _unknown_key(key)
        elif error["type"] in ("model_type", "dict_type"):
            message = "expected lines of the form `key: value`"
        elif error["type"].endswith("_parsing"):
            message = f"{message.partition(',')[0]}, not {error['input']!r}"
        from_file = self.file and not _holds(self.flags, key)
        where = self.file.where(key) if self.file and from_file else self.source
        return ": ".join(filter(None, [where, ".".join(map(str, key)), message]))


def request(path: Path | None, flags: Raw, *, must_exist: bool = True) -> Request:
    """Read the file that was named, or ./cluster.yaml if there is one."""
    path = path or (Path(named) if (named := os.environ.get("CLUSTERFILE")) else None)
    chosen = path or DEFAULT_FILE
    if not chosen.exists() and not (path and must_exist):
        return Request(chosen, None, flags)
    file = document.read(chosen, typed=("dask", "roles"), literal=("idle_timeout",))
    file.data = normalise(file.data, chosen.absolute().parent)
    return Request(chosen, file, flags)


def machines(spec: Spec) -> list[Node]:
    """The nodes of a spec with `instances:`."""
    entries = spec.instances or []
    uids = Counter(entry.uid for entry in entries)
    nodes = []
    for number, entry in enumerate(entries):
        uid = entry.uid if uids[entry.uid] == 1 else None
        key = entry.keypair or spec.ssh.key
        nodes.append(
            Node(
                id=uid if uid and re.fullmatch(r"i-\w+", uid) else f"{entry.ip}_{entry.port}",
                number=number,
                role="worker" if number else "head",
                group=DEFAULT_GROUP if number else None,
                user=entry.username or spec.ssh.user or "",
                address=entry.ip,
                private_address=entry.private_ip,
                port=entry.port if "port" in entry.model_fields_set else None,
                local=spec.local,
                gpus=(spec.group(None).gpus or 0) if number or len(entries) == 1 else 0,
                key=Path(key) if key else None,
            )
        )
    return nodes


def absolute(path: str, folder: Path) -> str:
    return os.path.normpath(folder / os.path.expanduser(path))  # noqa: PTH111 (never raises)


def environment_setting(value: str, folder: Path) -> str:
    return value if value == CLIENT else absolute(value, folder)


def normalise(data: Raw, folder: Path) -> Raw:
    """Give each setting one spelling, so that layers can be compared and merged."""
    data = {key: _without_blanks(key, value) for key, value in data.items() if value is not None}
    groups = data.get("workers")
    if isinstance(groups, str | int):
        groups = {DEFAULT_GROUP: groups}
    if isinstance(groups, dict):
        data["workers"] = {
            name: {"count": group} if isinstance(group, str | int) else group
            for name, group in groups.items()
        }
    if isinstance(data.get("environment"), str):
        data["environment"] = environment_setting(data["environment"], folder)
    if isinstance(data.get("roles"), list):
        data["roles"] = [{"path": r} if isinstance(r, str) else r for r in data["roles"]]
    for key in ("read", "write") if isinstance(data.get("s3"), dict) else ():
        if isinstance(data["s3"].get(key), str):
            data["s3"][key] = [data["s3"][key]]
    roles = data["roles"] if isinstance(data.get("roles"), list) else []
    entries = data["instances"] if isinstance(data.get("instances"), list) else []
    paths = [*((entry, "keypair") for entry in entries), *((role, "path") for role in roles)]
    for section, key in [(data.get("ssh"), "key"), *paths]:
        if isinstance(section, dict) and isinstance(section.get(key), str):
            section[key] = absolute(section[key], folder)
    return data


def _without_blanks(key: str, value: Any) -> Any:
    """A key with nothing after it means its default; in a table of text, the empty text."""
    if isinstance(value, list) and key not in AS_GIVEN:
        return [_without_blanks(key, item) for item in value]
    if not isinstance(value, dict) or key in AS_GIVEN:
        return value
    if key in TEXT_TABLES:
        return {name: "" if text is None else text for name, text in value.items()}
    return {name: _without_blanks(name, item) for name, item in value.items() if item is not None}


def _name_after_head(spec: Spec) -> str:
    head = (spec.instances or [])[0]
    name = head.ip if head.port == 22 else f"{head.ip}-{head.port}"
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:63] or spec.name


def _holds(raw: Any, key: KeyPath) -> bool:
    for part in key:
        if not isinstance(raw, dict) or part not in raw:
            return False
        raw = raw[part]
    return bool(key)


def _unknown_key(key: KeyPath) -> str:
    name = str(key[-1])
    if key == ("head", "spot"):
        return "the head is always on demand: a spot instance cannot stop, and would lose its disk"
    section: Any = Spec
    for part in key[:-1]:
        if part in section.model_fields:
            section = section_in(section.model_fields[part].annotation) or section
    return f"unknown key. {did_you_mean(name, section.model_fields)}"


def section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, typing.get_args(annotation))), None)
