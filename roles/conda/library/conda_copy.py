#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: conda_copy
short_description: Copy a built environment from the node that serves it
description:
  - An environment that is there but damaged gets back just the files that it lost.
options:
  id: {type: str, required: true, description: The lock's id.}
  link: {type: path, required: true, description: The link that names the environment in use.}
  downloads: {type: dict, required: true, description: Where files come from.}
"""

import json
from pathlib import Path
from typing import Any

from ansible.module_utils import daskops_downloads
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_environment import Environment, run
from ansible.module_utils.daskops_files import reporting


def fetch(environment: Any, downloads: Any) -> list[Path]:
    """The index is read on every try, since a source that repacks gives its archive a new name."""
    # The source offers an environment only once it works there, so no node runs ahead.
    index = json.loads(downloads.read_once(environment.index.name))
    whole = environment.whole("base", environment.id)
    return [] if whole else [downloads.get_once(index[part]) for part in ("unpacker", "archive")]


def unpack(environment: Any, unpacker: Path, archive: Path) -> None:
    unpacker.chmod(0o755)
    tree = environment.scratch / "tree"
    variables = {"HOME": str(environment.scratch), "MAMBA_NO_RC": "true"}
    try:
        run([unpacker, "package", "extract", archive, tree], "unpack the environment", variables)
    finally:
        if not environment.archive():  # else it is the source's own, in a shared home folder
            archive.unlink()
    if before := environment.manifest("base"):
        for name in environment.damage("base"):
            (environment.path / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).replace(environment.path / name)
        environment.record("base", before["files"], before["packages"], environment.id)
    else:
        environment.remove()
        tree.rename(environment.path)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "id": {"type": "str", "required": True},
            "link": {"type": "path", "required": True},
            "downloads": daskops_downloads.ARGUMENT,
        },
        supports_check_mode=True,
    )
    downloads = daskops_downloads.Downloads(module.params["downloads"])
    environment = Environment(downloads.prefix, module.params["id"])
    link = Path(module.params["link"])
    with reporting(module):
        changed = not (environment.linked(link) and environment.whole("base", environment.id))
        notes, what = [], (environment.faults() or [link.name]) if changed else []
        if changed and not module.check_mode:
            files = downloads.patiently(lambda: fetch(environment, downloads))
            with environment.held():
                if files and not environment.whole("base", environment.id):
                    unpack(environment, *files)
                notes = environment.switch_to(link)
    module.exit_json(changed=changed, notes=notes, what=what)


if __name__ == "__main__":
    main()
