#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: owned_folder
short_description: Make a folder, and all that is in it, one user's
description:
  - It follows no link, since that user could have put one there for root to follow.
options:
  path: {type: path, required: true, description: The folder. It is made if it is missing.}
  owner: {type: str, required: true, description: The user.}
  mode: {type: str, required: true, description: The folder's own mode.}
  shallow:
    type: list
    elements: str
    default: []
    description: Patterns of folders in it that are entered only if they have the wrong owner.
"""

import contextlib
import os
import pwd
import stat
from fnmatch import fnmatch
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import reporting


def take(top: Path, owner: tuple[int, int], shallow: list[str], check_mode: bool) -> list[str]:
    wrong = []
    for folder, folders, files, opened in os.fwalk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in [*folders, *files]:
            relative = os.path.relpath(f"{folder}/{name}", top)
            with contextlib.suppress(FileNotFoundError):  # a service has just removed it
                found = os.stat(name, dir_fd=opened, follow_symlinks=False)
                if (found.st_uid, found.st_gid) != owner:
                    wrong.append(f"{relative} has another owner")
                    if not check_mode:
                        os.chown(name, *owner, dir_fd=opened, follow_symlinks=False)
                elif name in folders and any(_matches(relative, each) for each in shallow):
                    folders.remove(name)
    return wrong


def _matches(path: str, pattern: str) -> bool:
    return fnmatch(path, pattern) and path.count("/") == pattern.count("/")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "owner": {"type": "str", "required": True},
            "mode": {"type": "str", "required": True},
            "shallow": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    params, check_mode = module.params, module.check_mode
    top, mode = Path(params["path"]).resolve(), int(params["mode"], 8)
    if check_mode and not top.exists():
        module.exit_json(changed=True)
    try:
        user = pwd.getpwnam(params["owner"])
    except KeyError:
        if check_mode:
            module.exit_json(changed=True)
        module.fail_json(msg=f"there is no user {params['owner']}")
    owner, what = (user.pw_uid, user.pw_gid), []
    with reporting(module):
        top.mkdir(parents=True, exist_ok=True)
        found = top.stat()
        if (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) != (*owner, mode):
            what.append(f"{top} has another owner or mode")
            if not check_mode:
                os.chown(top, *owner)
                top.chmod(mode)
        what += take(top, owner, params["shallow"], check_mode)
    module.exit_json(changed=bool(what), what=what[:5])


if __name__ == "__main__":
    main()
