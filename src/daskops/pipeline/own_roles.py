"""The user's own roles. A copy is kept with the cluster, for nodes that come later."""

import base64
import json
import os
import shutil
from pathlib import Path
from typing import Any

import yaml

from daskops.model.errors import InputError
from daskops.model.node import Node
from daskops.pipeline.cluster import Cluster
from daskops.spec.schema import OwnRole

MAX_BYTES = 10_000_000
PASSED_OVER = ("__pycache__", "molecule", ".git", ".venv")

Files = dict[str, tuple[int, str]]  # by relative path: the mode, and the content in base64
Unpacked = list[tuple[OwnRole, dict[str, Any]]]


def read(cluster: Cluster) -> None:
    """Take the roles' files as they are now. A role that is not on this machine stays as it was."""
    kept, cluster.roles = cluster.roles, {}
    for role in cluster.spec.roles:
        if Path(role.path).exists():
            _take(Path(role.path), cluster.roles)
        elif role.name in kept:
            cluster.observer.say(f"{role.path} is not here, so the cluster keeps its copy")
            cluster.roles = kept | cluster.roles
        else:
            raise InputError(f"{_where(cluster)}: there is no role at {role.path}.")
        if not any(
            name.startswith(("tasks/main", "meta/main")) for name in cluster.roles[role.name]
        ):
            raise InputError(
                f"{_where(cluster)}: {role.path} is not a role: it has no tasks/main.yml."
            )


def unpack(cluster: Cluster, scratch: Path) -> Unpacked:
    """Each of the spec's roles, with what the playbooks need to run it."""
    shutil.rmtree(scratch / "roles", ignore_errors=True)
    for name, files in cluster.roles.items():
        for relative, (mode, content) in files.items():
            path = scratch / "roles" / name / relative
            if not path.resolve().is_relative_to((scratch / "roles").resolve()):
                raise InputError(f"The stored role {name} has a file outside itself: {relative}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(content))
            path.chmod(mode)
    unpacked = []
    for number, role in enumerate(cluster.spec.roles):
        # The values go by way of the inventory, where Ansible does not run them as templates.
        task = {
            "name": f"Include {number}",
            "ansible.builtin.include_role": {"name": "{{ __own_role.path }}"},
            "vars": {key: f"{{{{ __own_role.vars['{key}'] }}}}" for key in role.vars},
        }
        inclusion = scratch / f"include-{number}.yml"
        inclusion.write_text(json.dumps([task]))
        path = scratch / "roles" / role.name
        unpacked.append((role, {"path": str(path), "vars": role.vars, "inclusion": str(inclusion)}))
    return unpacked


def for_node(roles: Unpacked, node: Node) -> list[dict[str, Any]]:
    groups = {"head"} if node.role == "head" else {"workers", node.group}
    return [
        each for role, each in roles if node.local or not role.groups or groups & {*role.groups}
    ]


def _take(folder: Path, roles: dict[str, Files]) -> None:
    """With those beside it that it depends on."""
    files = roles[folder.name] = {}
    room = MAX_BYTES - sum(
        len(text) * 3 // 4 for each in roles.values() for _, text in each.values()
    )
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name not in PASSED_OVER]
        for path in filter(Path.is_file, (Path(parent, name) for name in names)):
            if (room := room - path.stat().st_size) < 0:
                raise InputError(
                    f"With {path}, the roles are over the limit of 10 MB. Have the role download "
                    "large files, or send them with `daskops put`."
                )
            content = base64.b64encode(path.read_bytes()).decode()
            files[str(path.relative_to(folder))] = (path.stat().st_mode & 0o777, content)
    for name in _dependencies(folder):
        if name not in roles and "/" not in name and (folder.parent / name).is_dir():
            _take(folder.parent / name, roles)


def _dependencies(folder: Path) -> list[str]:
    try:
        listed = yaml.safe_load(next(folder.glob("meta/main.y*ml")).read_bytes())["dependencies"]
        return [str(e if isinstance(e, str) else e.get("role") or e.get("name")) for e in listed]
    except (StopIteration, yaml.YAMLError, KeyError, TypeError, AttributeError):
        return []  # Ansible says what is wrong with it, if anything is


def _where(cluster: Cluster) -> str:
    file = cluster.request.file
    return f"{file.where(('roles',))}: roles" if file else "roles"
