"""Records what a provisioned node looks like, or compares it with that record.

The fingerprint covers what the roles look at. A file counts by its time of change, which every
write, chmod and chown moves. A node that matches needs no other task.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.daskops_supervisor import RUNNING, connect, frozen


def describe(path: str, lines: list[str], deep: bool = True, parent: int | None = None) -> None:
    """Inside a folder, `path` is a name alone, which the kernel finds in half the time."""
    try:
        found = os.lstat(path, dir_fd=parent)
        if not stat.S_ISDIR(found.st_mode):
            lines.append(f"{path} {found.st_ctime_ns} {found.st_size}")
            return
        lines.append(f"{path} {found.st_mode} {found.st_uid} {found.st_gid}")
        folder = os.open(path, os.O_RDONLY, dir_fd=parent)
        try:
            for name in sorted(os.listdir(folder)) if deep else ():  # noqa: PTH208 (a descriptor)
                if name != "__pycache__":
                    describe(name, lines, parent=folder)
        finally:
            os.close(folder)
    except OSError as error:
        lines.append(f"{path} {error.errno}")


def fingerprint(node: Path, params: dict[str, Any]) -> str | None:
    """None if a service is not running."""
    api = connect(node)
    processes = api.getAllProcessInfo() if api is not None else None
    if processes is None or frozen(node) or any(p["statename"] not in RUNNING for p in processes):
        return None
    lines = sorted(each["name"] for each in processes)
    for path in [*params["paths"], str((node / "env").resolve())]:
        describe(path, lines)
    for path in params["folders"]:
        describe(path, lines, deep=False)
    for argv in params["commands"]:
        lines.append(str(subprocess.run(argv, capture_output=True, check=False).stdout))
    digest = hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()
    return f"{params['inputs']} {digest}\n"


def holds(folder: Path, names: list[str], digest: str) -> bool:
    files, private = [folder / name for name in names], (stat.S_IFREG | 0o600, os.getuid())
    try:
        same = hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest() == digest
        return same and all((s.st_mode, s.st_uid) == private for s in map(Path.lstat, files))
    except OSError:
        return False


def main(params: dict[str, Any], check_mode: bool) -> None:
    node = Path(params["node_dir"])
    last, result = node / "run" / "fingerprint", {"changed": False}
    if params["state"] == "compared":
        result["changed"] = last.read_text() != fingerprint(node, params)
        result["record_kept"] = holds(
            node / "record", params["record_names"], params["record_digest"]
        )
    elif not check_mode:
        last.unlink(missing_ok=True)
        last.write_text((params["inputs"] and fingerprint(node, params)) or "")
    print("daskops-result", json.dumps(result))
