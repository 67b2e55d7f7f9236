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
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import reporting


def take(folder: int, inside: str, owner: tuple[int, int], module: Any) -> list[str]:
    """A folder comes after what is in it, so that a run which is cut short is noticed."""
    wrong = []
    for entry in list(os.scandir(folder)):
        relative = inside + entry.name
        with contextlib.suppress(FileNotFoundError):  # a service has just removed it
            found = entry.stat(follow_symlinks=False)
            right = (found.st_uid, found.st_gid) == owner or entry.name == "__pycache__"
            wrong += [] if right else [f"{relative} has another owner"]
            shallow = any(_matches(relative, each) for each in module.params["shallow"])
            passed_over = entry.name == "__pycache__" or (right and shallow)
            if stat.S_ISDIR(found.st_mode) and not passed_over:
                with opened(entry.name, folder) as child:
                    wrong += take(child, f"{relative}/", owner, module)
            if not (right or module.check_mode):
                os.chown(entry.name, *owner, dir_fd=folder, follow_symlinks=False)
    return wrong


@contextlib.contextmanager
def opened(name: str, parent: int | None) -> Iterator[int]:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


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
        with opened(str(top), None) as folder:
            what += take(folder, "", owner, module)
    module.exit_json(changed=bool(what), what=what[:5])


if __name__ == "__main__":
    main()
