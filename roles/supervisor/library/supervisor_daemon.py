#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: supervisor_daemon
short_description: Configure supervisord, resume what is frozen, and start or stop it
options:
  node_dir: {type: path, required: true, description: The node's folder.}
  files: {type: dict, default: {}, description: Each file's relative path and its content.}
  state:
    type: str
    default: started
    choices: [configured, started, stopped]
    description: With C(configured), starting it is left to systemd.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import Failure, reporting, sync
from ansible.module_utils.daskops_supervisor import connect, frozen, under_another_user, wait_for

STATES = ["configured", "started", "stopped"]


def resume(node: Path, check_mode: bool) -> list[str]:
    """Unlike a restart, this loses nothing that they hold."""
    stopped = frozen(node)
    for pid in [] if check_mode else stopped:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    return sorted({f"{name} is frozen" for name in stopped.values()})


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
            "files": {"type": "dict", "default": {}},
            "state": {"type": "str", "default": "started", "choices": STATES},
        },
        supports_check_mode=True,
    )
    node, state = Path(module.params["node_dir"]), module.params["state"]
    with reporting(module):
        what = sync(node, module.params["files"], 0o640, module.check_mode)
        what += resume(node, module.check_mode)
        api = None if state == "configured" else connect(node)
        if state == "started" and api is None:
            what.append("supervisord is not running")
            if not module.check_mode:
                start(node)
        elif state == "stopped" and api is not None:
            what.append("supervisord is running")
            if not module.check_mode:
                stop(node, api)
    module.exit_json(changed=bool(what), what=what, foreign=under_another_user(node))


if __name__ == "__main__":
    main()
