"""A node as Ansible sees it."""

import re
import shlex
from typing import Any

from daskops.ssh.login import Login

Entry = dict[str, Any]


def entry(login: Login, variables: dict[str, Any]) -> Entry:
    """What the inventory plugin needs to list one host."""
    node = login.node
    group = re.sub(r"\W", "_", f"workers_{node.group}")
    way_in: dict[str, Any] = {"ansible_connection": "local"}
    if not node.local:
        # Ansible's own options would come first, and so win. Mitogen's against checking do.
        way_in = {
            "ansible_ssh_args": shlex.join(login.options()),
            "ansible_host_key_checking": True,
            "ansible_ssh_host_key_checking": True,
        }
    return {
        "groups": ["head"] if node.role == "head" else ["workers", group],
        "vars": {
            "ansible_host": node.address,
            **({"ansible_port": node.port} if node.port else {}),
            **({"ansible_user": node.user} if node.user else {}),
            **way_in,
            "daskops_node": node.name,
            "daskops_role": node.role,
            "daskops_group": node.group,
            "daskops_address": node.private_address or node.address,
            **variables,
        },
    }


def static(hosts: dict[str, Entry]) -> dict[str, Any]:
    """The same hosts as a YAML or JSON inventory, which needs no plugin."""
    groups: dict[str, Any] = {name: {"hosts": {}} for name in ("head", "workers")}
    for name, host in hosts.items():
        for group in host["groups"]:
            groups.setdefault(group, {"hosts": {}})["hosts"][name] = {}
    return {
        "all": {"hosts": {name: host["vars"] for name, host in hosts.items()}, "children": groups}
    }
