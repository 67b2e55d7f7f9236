"""Describes the Python that runs it. Also run as a script, by interpreters without daskops."""

from __future__ import annotations

import json
import sys
from importlib import metadata
from pathlib import Path
from typing import Any


def describe() -> dict[str, Any]:
    packages: dict[str, Any] = {}
    for found in metadata.distributions():
        headers = found.metadata
        if "Name" in headers and "Version" in headers:
            facts = {
                "version": headers["Version"],
                "installer": (found.read_text("INSTALLER") or "").strip(),
                "origin": json.loads(found.read_text("direct_url.json") or "{}"),
            }
            packages.setdefault(headers["Name"], facts)  # the first on the path is imported
    return {
        "python": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "executable": sys.executable,
        "prefix": sys.prefix,
        "conda": Path(sys.prefix, "conda-meta").is_dir(),
        "packages": packages,
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
