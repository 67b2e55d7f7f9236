"""Reading a YAML file as its author typed it: values stay text, and keys remember their lines."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from daskops.model.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
# What pasting brings into a file, and is hard to see.
HINTS = {
    b"\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "retype the no-break space on this line or the one above",
    b"```": "remove the ``` lines",
}

KeyPath = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def where(self, key: KeyPath) -> str:
        """The file, and the line of the nearest key on that path."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.path}, line {self.lines[key]}" if key else str(self.path)


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 MB.")
    return content


def read(path: Path, typed: tuple[str, ...] = (), literal: tuple[str, ...] = ()) -> Document:
    """Load a mapping. Only under the top-level keys in `typed` does YAML guess at types.

    Under those in `literal`, even `null` is text.
    """
    content = read_limited(path)
    document = Document(path)
    try:
        _check_depth(path, content)
        root = yaml.compose(content, yaml.CSafeLoader)
        data = None if root is None else _Builder(document, typed, literal).build(root, ())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        nearby = (
            b"".join(content.splitlines()[max(mark.line - 1, 0) : mark.line + 1]) if mark else b""
        )
        hint = "".join(f" ({advice})" for sign, advice in HINTS.items() if sign in nearby)
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not plain text ({error.reason}). Save it as UTF-8.") from None
    if not isinstance(data, dict | None):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    document.data = data or {}
    return document


def _check_depth(path: Path, content: bytes) -> None:
    # Composing is recursive, so depth is checked on the flat stream of events first.
    depth = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{path} is nested over {MAX_DEPTH} deep.")


class _Builder:
    def __init__(
        self, document: Document, typed: tuple[str, ...], literal: tuple[str, ...]
    ) -> None:
        self.document = document
        self.typed, self.literal = typed, literal
        self.size = 0

    def build(self, node: yaml.Node, key: KeyPath) -> Any:
        self.size += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 8)
        if self.size > MAX_BYTES or len(key) > MAX_DEPTH:
            raise InputError(
                f"{self.document.path} expands past 1 MB or {MAX_DEPTH} levels through its aliases."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self._child(item, item, (*key, i)) for i, item in enumerate(node.value)]
        kind = node.tag.rpartition(":")[2]
        if key and key[0] in self.typed and kind in ("int", "float", "bool"):
            return yaml.safe_load(node.value)
        spelt_out = key and key[0] in self.literal and node.value
        return None if kind == "null" and not spelt_out else node.value

    def _child(self, label: yaml.Node, node: yaml.Node, key: KeyPath) -> Any:
        self.document.lines[key] = label.start_mark.line + 1
        return self.build(node, key)

    def _mapping(self, node: yaml.MappingNode, key: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for label, value in node.value:
            where = f"{self.document.path}, line {label.start_mark.line + 1}"
            if not isinstance(label, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be text. Quote values that start with {{.")
            if label.value in own:
                raise InputError(f"{where}: {label.value} is given twice.")
            if label.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise InputError(f"{where}: << needs a mapping.")
                    merged = self.build(source, (*key, "<<")) | merged
            else:
                own[label.value] = self._child(label, value, (*key, label.value))
        return merged | own
