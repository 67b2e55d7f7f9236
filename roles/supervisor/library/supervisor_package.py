#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: supervisor_package
short_description: Unpack supervisor's wheel, for the system's Python to run
options:
  path: {type: path, required: true, description: Where it goes.}
  wheel: {type: dict, required: true, description: Its filename, url and sha256.}
  prefix_mode: {type: str, required: true, description: The mode of the prefix.}
  downloads: {type: dict, required: true, description: Where files come from.}
"""

import zipfile
from pathlib import Path

from ansible.module_utils import daskops_downloads
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import claim, reporting, write


def damaged(wheel: Path, home: Path) -> dict[str, bytes]:
    """The wheel's files that are not in place."""
    with zipfile.ZipFile(wheel) as archive:
        return {
            entry.filename: archive.read(entry)
            for entry in archive.infolist()
            if not entry.is_dir()
            and "/tests/" not in entry.filename
            and not _has_size(home / entry.filename, entry.file_size)
        }


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "wheel": {"type": "dict", "required": True},
            "prefix_mode": {"type": "str", "required": True},
            "downloads": daskops_downloads.ARGUMENT,
        },
        supports_check_mode=True,
    )
    params = module.params
    downloads = daskops_downloads.Downloads(params["downloads"])
    home = Path(params["path"])
    with reporting(module):
        changed = claim(downloads.prefix, int(params["prefix_mode"], 8), module.check_mode)
        had_wheel = downloads.has(params["wheel"])
        if module.check_mode and not had_wheel:
            module.exit_json(changed=True)
        files = damaged(downloads.get(params["wheel"]), home)
        for name, content in {} if module.check_mode else files.items():
            write(home / name, content, 0o644)
    module.exit_json(changed=changed or bool(files) or not had_wheel, what=list(files)[:5])


if __name__ == "__main__":
    main()
