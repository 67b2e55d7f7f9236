#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: managed_files
short_description: Give the files of one folder their contents
description:
  - Does in one round trip what a template task does in several for each file, and keeps no
    secret in a temporary folder. A file that starts with C(#!) is made executable.
options:
  folder: {type: path, required: true, description: The folder. It is made if it is missing.}
  files: {type: dict, required: true, description: Each file's relative path and its content.}
  mode: {type: str, default: "0640", description: The files' mode.}
  replace: {type: bool, default: true, description: Whether a file that exists is overwritten.}
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import reporting, sync


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "folder": {"type": "path", "required": True},
            "files": {"type": "dict", "required": True, "no_log": True},
            "mode": {"type": "str", "default": "0640"},
            "replace": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    params = module.params
    with reporting(module):
        folder, files = Path(params["folder"]), params["files"]
        if not params["replace"]:
            files = {name: text for name, text in files.items() if not (folder / name).exists()}
        changed = sync(folder, files, int(params["mode"], 8), module.check_mode)
    module.exit_json(changed=bool(changed), what=changed)


if __name__ == "__main__":
    main()
