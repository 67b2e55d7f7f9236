#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: supervisor_daemon
short_description: Start or stop supervisord where systemd does not
options:
  node_dir: {type: path, required: true, description: The node's folder.}
  state: {type: str, default: started, choices: [started, stopped], description: Whether it runs.}
"""

import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import Failure, reporting
from ansible.module_utils.daskops_supervisor import connect, wait_for


def start(node: Path) -> None:
    done = subprocess.run(
        [node / "bin" / "supervisord"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        cwd="/",
        check=False,
    )
    if done.returncode:
        raise Failure(f"supervisord did not start: {done.stderr.strip()}")


def stop(node: Path, api: Any) -> None:
    api.shutdown()
    if not wait_for(lambda: not (node / "run" / "supervisord.pid").exists(), 60):
        raise Failure("supervisord did not stop within 60 s")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "node_dir": {"type": "path", "required": True},
            "state": {"type": "str", "default": "started", "choices": ["started", "stopped"]},
        },
        supports_check_mode=True,
    )
    node = Path(module.params["node_dir"])
    api = connect(node)
    changed = (api is not None) != (module.params["state"] == "started")
    if changed and not module.check_mode:
        with reporting(module):
            if api is None:
                start(node)
            else:
                stop(node, api)
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
