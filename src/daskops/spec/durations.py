"""Lengths of time, as people write and read them."""

import re

UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
SPELLINGS = r"d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?"
PART = re.compile(rf"(\d+(?:\.\d+)?) *({SPELLINGS})(?![a-z]) *")
NEVER = ("never", "off", "no", "none", "null", "false", "~", "0")
MIN_SECONDS, MAX_SECONDS = 10, 366 * 86400


def parse(value: object) -> int | None:
    """Seconds, or None for never."""
    text = str(value).strip().lower()
    if text in NEVER:
        return None
    if not text or PART.sub("", text):
        raise ValueError(f"{value!r} must be a time with its unit, such as 30m or 2h, or `never`")
    sizes = {name[0]: size for name, size in UNITS.items()}
    seconds = sum(float(number) * sizes[unit[0]] for number, unit in PART.findall(text))
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise ValueError(f"{value!r} must be between 10 seconds and a year, or `never`")
    return round(seconds)


def spoken(seconds: float) -> str:
    """The two largest units, as in `1h 30m`."""
    parts: list[str] = []
    left = max(round(seconds), 0)
    for name, size in UNITS.items():
        whole, left = divmod(left, size)
        if whole or parts:
            parts.append(f"{whole}{name[0]}" if whole else "")
    return " ".join(filter(None, parts[:2])) or "0s"
