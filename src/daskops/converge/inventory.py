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
    return {
        "groups": ["head"] if node.role == "head" else ["workers", group],
        "vars": {
            "ansible_host": node.address,
            "ansible_port": node.port,
            **({"ansible_user": node.user} if node.user else {}),
            # Ansible's own options would come first, and so win.
            "ansible_ssh_args": shlex.join(login.options()),
            "daskops_node": node.name,
            "daskops_role": node.role,
            "daskops_group": node.group,
            "daskops_address": node.private_address or node.address,
            **variables,
        },
    }
