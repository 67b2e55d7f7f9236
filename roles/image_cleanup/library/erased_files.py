#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: erased_files
short_description: Remove or empty every path that matches some patterns
description:
  - One task does it all, because a machine without its keys accepts no further connection.
options:
  removed: {type: list, elements: str, required: true, description: Patterns of paths to remove.}
  emptied: {type: list, elements: str, required: true, description: Patterns of files to empty.}
"""

import os
import shutil
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import reporting


def matches(patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in Path("/").glob(pattern.lstrip("/"))]


def main() -> None:
    patterns = {"type": "list", "elements": "str", "required": True}
    module = AnsibleModule({"removed": patterns, "emptied": patterns}, supports_check_mode=True)
    with reporting(module):
        removed = matches(module.params["removed"])
        for path in [] if module.check_mode else removed:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        files = (path for path in matches(module.params["emptied"]) if not path.is_symlink())
        emptied = [path for path in files if path.is_file() and path.stat().st_size]
        for path in [] if module.check_mode else emptied:
            os.truncate(path, 0)
    module.exit_json(changed=bool(removed or emptied), paths=[*map(str, removed + emptied)])


if __name__ == "__main__":
    main()
