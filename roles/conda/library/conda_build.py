#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: conda_build
short_description: Build a locked environment, and pack it for the other nodes
description:
  - It is built beside the one in use. Only when all of it works is it offered to other nodes and
    linked, so a failed build changes nothing that runs.
options:
  id: {type: str, required: true, description: The lock's id.}
  lock: {type: json, required: true, description: "Its packages, head_packages and tools."}
  head: {type: bool, default: false, description: Whether this node gets the head_packages.}
  indexes: {type: dict, default: {}, description: Index variables for uv's builds from source.}
  record: {type: str, default: "", description: Kept as share/locks.json.}
  link: {type: path, description: The symbolic link that names the environment in use.}
  downloads: {type: dict, required: true, description: Where files come from.}
"""

import functools
import hashlib
import json
import socket
from pathlib import Path
from typing import Any

from ansible.module_utils import daskops_downloads
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_environment import Environment, parts_of
from ansible.module_utils.daskops_files import reporting, sync
from ansible.module_utils.daskops_installer import Installer


def head_id(params: dict[str, Any]) -> str:
    digests = sorted(package["sha256"] for package in params["head_packages"])
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def missing_parts(environment: Any, downloads: Any, params: dict[str, Any]) -> list[str]:
    index = environment.archive()
    present = {
        "base": environment.whole("base", environment.id),
        "head": not params["head_packages"] or environment.whole("head", head_id(params)),
        "archive": index and all(map(downloads.has, [index["unpacker"], *parts_of(index)])),
    }
    return [part for part, there in present.items() if not there]


def build(installer: Any, parts: list[str], params: dict[str, Any]) -> None:
    if "base" in parts and not installer.environment.manifest("base"):
        parts = ["base", "archive", *(["head"] if params["head_packages"] else [])]
    installer.prefetch_tool("micromamba")
    if "base" in parts:
        installer.prefetch(params["packages"])
        installer.prefetch_tool("uv")
    installer.prefetch(params["head_packages"] if "head" in parts else [])
    if "base" in parts:
        installer.install_base()
    if "archive" in parts:
        installer.environment.remove_archive()
    packing = installer.pool.submit(installer.pack) if "archive" in parts else None
    if "head" in parts:
        installer.install_head(head_id(params))
    if packing:
        installer.publish(packing.result())


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "id": {"type": "str", "required": True},
            "lock": {"type": "json", "required": True},
            "head": {"type": "bool", "default": False},
            "indexes": {"type": "dict", "default": {}, "no_log": True},
            "record": {"type": "str", "default": ""},
            "link": {"type": "path"},
            "downloads": daskops_downloads.ARGUMENT,
        },
        supports_check_mode=True,
    )
    # Hundreds of downloads name two or three hosts, and resolvers drop bursts of queries.
    socket.getaddrinfo = functools.cache(socket.getaddrinfo)
    params = {**module.params, **json.loads(module.params["lock"])}
    params["head_packages"] = params["head_packages"] if params["head"] else []
    downloads = daskops_downloads.Downloads(params["downloads"])
    environment = Environment(downloads.prefix, params["id"])
    link = params["link"] and Path(params["link"])
    record = {"locks.json": params["record"]} if params["record"] else {}
    with reporting(module):
        parts = missing_parts(environment, downloads, params)
        changed = bool(parts) or bool(link and not environment.linked(link))
        notes: list[str] = []
        what = [*environment.faults(), *parts] if parts else []
        if changed and not module.check_mode:
            with environment.held():
                installer = Installer(environment, downloads, params)
                still_whole = not parts and environment.manifest("base")
                try:
                    if not still_whole and (parts := missing_parts(environment, downloads, params)):
                        build(installer, parts, params)
                finally:
                    installer.pool.shutdown(cancel_futures=True)
                notes = environment.switch_to(link) if link else []
        changed |= bool(sync(downloads.share, record, 0o644, module.check_mode))
    module.exit_json(changed=changed, what=what, notes=notes)


if __name__ == "__main__":
    main()
