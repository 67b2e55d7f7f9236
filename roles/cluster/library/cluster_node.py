#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: cluster_node
short_description: Manage the folder that makes a machine a node of a cluster
description:
  - A folder that was made for another instance came with the image, and is emptied first, so that
    no service, secret or log of the machine that was imaged survives.
options:
  path: {type: path, required: true, description: The folder, directly below the prefix.}
  prefix_mode: {type: str, default: "0700", description: The mode of the prefix.}
  instance_id: {type: str, default: "", description: The instance that the folder is for.}
  workdir: {type: path, required: true, description: The working folder. It goes only if empty.}
  files: {type: dict, default: {}, description: Each file's relative path and its content.}
  state: {type: str, default: present, choices: [present, absent], description: Whether it exists.}
"""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import MARKER, claim, reporting, sync

FOLDERS = ("log", "run", "scratch")


def create(node: Path, params: dict[str, Any], check_mode: bool) -> list[str]:
    changed = ["prefix"] if claim(node.parent, int(params["prefix_mode"], 8), check_mode) else []
    identity = params["instance_id"] + "\n"
    recorded = node / "instance-id"
    if recorded.exists() and recorded.read_text() != identity and not check_mode:
        shutil.rmtree(node)
    for folder in (*(node / name for name in FOLDERS), Path(params["workdir"])):
        if not folder.is_dir():
            changed.append(folder.name)
            if not check_mode:
                folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    files = {recorded.name: identity, **params["files"]}
    return [*changed, *sync(node, files, 0o640, check_mode)]


def remove(node: Path, workdir: Path, check_mode: bool) -> list[str]:
    prefix = node.parent
    if not (prefix / MARKER).exists():
        return []
    if not check_mode:
        if node.exists():
            shutil.rmtree(node)
        # Machines with one home folder share a prefix. The last of them removes it.
        if not any(prefix.glob("node*")):
            shutil.rmtree(prefix, ignore_errors=True)
        with contextlib.suppress(OSError):
            workdir.rmdir()
    return [node.name]


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "prefix_mode": {"type": "str", "default": "0700"},
            "instance_id": {"type": "str", "default": ""},
            "workdir": {"type": "path", "required": True},
            "files": {"type": "dict", "default": {}, "no_log": True},
            "state": {"type": "str", "default": "present", "choices": ["present", "absent"]},
        },
        supports_check_mode=True,
    )
    params = module.params
    with reporting(module):
        if params["state"] == "present":
            changed = create(Path(params["path"]), params, module.check_mode)
        else:
            changed = remove(Path(params["path"]), Path(params["workdir"]), module.check_mode)
    module.exit_json(changed=bool(changed), what=changed)


if __name__ == "__main__":
    main()
