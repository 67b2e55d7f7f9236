#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: conda_copy
short_description: Copy a built environment from the node that serves it
description:
  - An environment that is there but damaged gets back just the files that it lost.
  - While it unpacks the archive, it passes it on to nodes that are waiting for the source.
options:
  id: {type: str, required: true, description: The lock's id.}
  link: {type: path, required: true, description: The link that names the environment in use.}
  address: {type: str, required: true, description: Where other nodes find this one.}
  downloads: {type: dict, required: true, description: Where files come from.}
"""

from pathlib import Path
from typing import Any

from ansible.module_utils import daskops_downloads
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_archive import Archive
from ansible.module_utils.daskops_environment import Environment, run
from ansible.module_utils.daskops_files import reporting


def copy(environment: Any, archive: Any) -> None:
    tree = environment.scratch / "tree"
    variables = {"HOME": str(environment.scratch), "MAMBA_NO_RC": "true"}

    def unpack(unpacker: Path, part: Path) -> None:
        run([unpacker, "package", "extract", part, tree], "unpack the environment", variables)

    try:
        archive.fetch(unpack)
    finally:
        # If this node has an index, they are the source's own, in a shared home folder.
        for file in [] if environment.archive() else archive.files:
            file.unlink()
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
            "address": {"type": "str", "required": True},
            "downloads": daskops_downloads.ARGUMENT,
        },
        supports_check_mode=True,
    )
    downloads = daskops_downloads.Downloads(module.params["downloads"])
    environment = Environment(downloads.prefix, module.params["id"])
    link = Path(module.params["link"])
    with reporting(module):
        whole = environment.whole("base", environment.id)
        changed = not (whole and environment.linked(link))
        notes, what = [], [link.name] if changed else []
        what = what if whole else environment.faults() or what
        if changed and not module.check_mode:
            archive = Archive(downloads, environment.index.name, module.params["address"])
            archive.wait()
            with environment.held():
                still_whole = whole and environment.manifest("base")  # a run may have removed it
                if not (still_whole or environment.whole("base", environment.id)):
                    copy(environment, archive)
                notes = environment.switch_to(link)
    module.exit_json(changed=changed, notes=notes, what=what)


if __name__ == "__main__":
    main()
