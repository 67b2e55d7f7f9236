"""Runs files/fingerprint.py on a node.

Often it is a node's only task. As a module it would spend most of its time being packed, sent and
compiled with Ansible's libraries.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import shlex
import zlib
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

ROLES = Path(__file__).parents[2]
PATHS = {"type": "list", "elements": "str", "required": True}
ARGUMENTS = {
    "python": {"type": "str", "required": True},
    "node_dir": {"type": "str", "required": True},
    "inputs": {"type": "str", "required": True},  # a digest of the roles and their variables
    "paths": PATHS,  # files, and whole folders
    "folders": PATHS,  # without their contents
    "commands": {"type": "list", "elements": "list", "required": True},  # their output counts
    "record": {"type": "dict", "required": True},  # compared apart, since every resize changes it
    "state": {"type": "str", "required": True, "choices": ["recorded", "compared"]},
}
# Any login shell passes this on as it is.
UNPACK = "import base64, sys, zlib; exec(zlib.decompress(base64.b64decode(sys.argv[1])))"


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, params = self.validate_argument_spec(ARGUMENTS)
        # Other users of the node can read a command's arguments. With the key in it, one digest of
        # the whole record cannot be guessed.
        record = params.pop("record")
        params["record_names"] = list(record)
        params["record_digest"] = hashlib.sha256("\0".join(record.values()).encode()).hexdigest()
        script = (ROLES / "cluster/files/fingerprint.py").read_text()
        parts = [
            (ROLES / "daskops/module_utils/daskops_supervisor.py").read_text(),
            re.sub(r"(?m)^from (__future__|ansible)\b.*", "", script),
            f"main(json.loads({json.dumps(params)!r}), {self._task.check_mode})",
        ]
        packed = base64.b64encode(zlib.compress("\n".join(parts).encode())).decode()
        done = self._low_level_execute_command(
            shlex.join([params["python"], "-ISc", UNPACK, packed])
        )
        if found := re.search(r"daskops-result (.+)", done["stdout"]):
            return dict(json.loads(found[1]))
        output = re.sub(r"Shared connection to .* closed.", "", done["stdout"] + done["stderr"])
        said = output.strip().splitlines()
        return {"failed": True, "msg": said[-1] if said else f"exit code {done['rc']}"}
