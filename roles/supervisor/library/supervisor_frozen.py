#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: supervisor_frozen
short_description: Kill supervised processes that do not answer, so that supervisor restarts them
description:
  - A process that is using CPU is spared. A task that holds Python's lock also keeps its worker
    from answering, and so does a large graph its scheduler.
options:
  node_dir: {type: path, required: true, description: The node's folder.}
  processes: {type: list, elements: str, required: true, description: Names in supervisor.}
"""

import contextlib
import os
import signal
import time
from collections import Counter
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import Failure, reporting
from ansible.module_utils.daskops_supervisor import connect, process_table

WATCH_SECONDS = 1
WORKING = 0.15  # of a core, which is well above an idle nanny's share


def cpu_by_group() -> Counter[int]:
    ticks: Counter[int] = Counter()
    for fields in process_table().values():
        ticks[int(fields[2])] += int(fields[11]) + int(fields[12])
    return ticks


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "node_dir": {"type": "path", "required": True},
            "processes": {"type": "list", "elements": "str", "required": True},
        }
    )
    with reporting(module):
        if (api := connect(Path(module.params["node_dir"]))) is None:
            raise Failure("supervisord does not answer")
        # Each supervised process leads a group, which holds its children.
        groups = {
            each["name"]: each["pid"]
            for each in api.getAllProcessInfo()
            if each["name"] in module.params["processes"] and each["pid"]
        }
        before = cpu_by_group()
        time.sleep(WATCH_SECONDS)
        used = cpu_by_group() - before
        enough = WORKING * WATCH_SECONDS * os.sysconf("SC_CLK_TCK")
        spared = [name for name, group in groups.items() if used[group] > enough]
        for name in groups.keys() - spared:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(groups[name], signal.SIGKILL)
    notes = [
        f"{name} does not answer, but it is computing, so it was left alone" for name in spared
    ]
    module.exit_json(changed=len(spared) < len(groups), notes=notes)


if __name__ == "__main__":
    main()
