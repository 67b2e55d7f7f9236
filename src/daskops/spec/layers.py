"""Which spec applies: the applied one, under edits to the file, under flags."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

Raw = dict[str, Any]

URL = re.compile(r"://[^\s\"]+")
SECRET_PARTS = re.compile(
    r"(?<=^://)[^/]*@"  # user:password@
    r"|/t/(?=[\w-]*\d)[\w-]{8,}(?=/)"  # conda's tokens
    r"|\?[^#]*(?i:token|password|secret|key|sig)[^#]*"  # a query that holds one
)


def overlay(base: Raw, over: Raw) -> Raw:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both else value
    return merged


def at(path: list[str], value: Any) -> Raw:
    """Mappings within mappings, which hold the value under that path."""
    return {path[0]: at(path[1:], value) if path[1:] else value}


def nested(settings: Raw) -> Raw:
    """Dotted keys as mappings within mappings."""
    result: Raw = {}
    for key, value in settings.items():
        result = overlay(result, at(key.split("."), value))
    return result


def with_edits(applied: Raw, before: Raw, now: Raw) -> Raw:
    """`applied`, with the edits that turned the file from `before` into `now`."""
    merged = copy.deepcopy(applied)
    for key in before.keys() | now.keys():
        old, new = before.get(key), now.get(key)
        if key in before and key in now and old == new:
            continue
        if key not in now:
            merged.pop(key, None)
        elif isinstance(new, dict) and isinstance(merged.get(key), dict):
            merged[key] = with_edits(merged[key], old if isinstance(old, dict) else {}, new)
        else:
            merged[key] = new
    return merged


def within(raw: Raw, shape: Raw) -> Raw:
    """Only those keys of `raw` that `shape` has too."""
    return {
        key: within(value, shape[key])
        if isinstance(value, dict) and isinstance(shape[key], dict)
        else value
        for key, value in raw.items()
        if key in shape
    }


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """A line for each dotted key that differs."""
    if old == new:
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif key.startswith("env.") or key in (
        "instances",
        "roles",
        "bootstrap",
    ):  # may be secret; may be long
        yield f"{key}: changed"
    else:
        yield without_credentials(f"{key}: {json.dumps(old)} -> {json.dumps(new)}")


def without_credentials(text: str) -> str:
    """Take the passwords and tokens out of every URL in a text."""
    return URL.sub(lambda url: SECRET_PARTS.sub("", url[0]), text)
