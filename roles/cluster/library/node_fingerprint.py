#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: node_fingerprint
short_description: Record what a provisioned node looks like, or compare it with that record
description:
  - The fingerprint covers what the roles look at. A file counts by its time of change, which every
    write, chmod and chown moves. A node that matches needs no other task.
options:
  node_dir: {type: path, required: true, description: The node's folder.}
  inputs: {type: str, required: true, description: A digest of the roles and their variables.}
  paths: {type: list, elements: path, required: true, description: Files, and whole folders.}
  folders: {type: list, elements: path, required: true, description: Folders without contents.}
  commands: {type: list, elements: list, required: true, description: Their output counts.}
  state: {type: str, required: true, choices: [recorded, compared], description: What to do.}
"""

import hashlib
import os
import stat
import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import reporting, write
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


def main() -> None:
    paths = {"type": "list", "elements": "path", "required": True}
    module = AnsibleModule(
        argument_spec={
            "node_dir": {"type": "path", "required": True},
            "inputs": {"type": "str", "required": True},
            "paths": paths,
            "folders": paths,
            "commands": {"type": "list", "elements": "list", "required": True},
            "state": {"type": "str", "required": True, "choices": ["recorded", "compared"]},
        },
        supports_check_mode=True,
    )
    params = module.params
    node = Path(params["node_dir"])
    record = node / "run" / "fingerprint"
    with reporting(module):
        if params["state"] == "compared":
            module.exit_json(changed=record.read_text() != fingerprint(node, params))
        if not module.check_mode:
            write(record, ((params["inputs"] and fingerprint(node, params)) or "").encode())
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
