#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: running_unit
short_description: Keep a systemd service loaded from its current file, enabled and running
description:
  - Ansible's systemd_service imports all of its fact collectors, which each node is then sent.
    It also has to be told when to reload, which a killed run forgets.
options:
  name: {type: str, required: true, description: The unit.}
  restart: {type: bool, default: false, description: Whether it restarts even if it is running.}
"""

from ansible.module_utils.basic import AnsibleModule

PROPERTIES = "--property=ActiveState,NeedDaemonReload"


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True},
            "restart": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    name = module.params["name"]
    _, shown, _ = module.run_command(["systemctl", "show", PROPERTIES, name], check_rc=True)
    unit = dict(line.split("=", 1) for line in shown.splitlines())
    faults = {}
    _, enabled, _ = module.run_command(["systemctl", "is-enabled", name])  # `show` remembers this
    if enabled.startswith("masked"):
        faults[f"{name} is masked"] = ["unmask", name]
    if enabled.strip() != "enabled":
        faults[f"{name} is not enabled"] = ["enable", name]  # which also reloads
    elif unit["NeedDaemonReload"] == "yes" and not module.check_mode:
        module.run_command(["systemctl", "daemon-reload"], check_rc=True)
    if module.params["restart"]:
        faults[f"{name} needs a restart"] = ["restart", name]
    elif unit["ActiveState"] not in ("active", "activating"):
        faults[f"{name} is not running"] = ["start", name]
    for arguments in [] if module.check_mode else faults.values():
        module.run_command(["systemctl", *arguments], check_rc=True)
    module.exit_json(changed=bool(faults), what=list(faults))


if __name__ == "__main__":
    main()
