#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: supervisor_program
short_description: Keep one program running under supervisor, on its current settings
description:
  - Each time the program starts it copies the files that it depends on. It is restarted when they
    differ from that copy, so a restart that an interrupted run still owed is made by the next one.
    A handler would forget it.
options:
  node_dir: {type: path, required: true, description: The node's folder.}
  name: {type: str, required: true, description: The program's name, and its log's.}
  command: {type: list, elements: str, default: [], description: Its arguments, used as given.}
  copies: {type: list, elements: str, default: [], description: A last argument for each process.}
  numbered: {type: str, description: A variable that tells each process its number.}
  directory: {type: path, default: /, description: Its working folder.}
  files: {type: dict, default: {}, description: Files of its own, put in programs/NAME.}
  inputs: {type: list, elements: path, default: [], description: Other files that it depends on.}
  state: {type: str, default: started, choices: [started, absent], description: Whether it runs.}
"""

import contextlib
import shlex
import shutil
from pathlib import Path
from typing import Any
from xmlrpc.client import Fault

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.daskops_files import Failure, reporting, sync
from ansible.module_utils.daskops_supervisor import RUNNING, connect, wait_for

STALE = "{} is not running on its current files"

# A worker that loses its scheduler exits with 0, so every exit is followed by a restart.
CONF = """\
; Managed by daskops
[program:{name}]
command = {folder}/run
process_name = {process}
numprocs = {count}
autorestart = true
startsecs = 10
startretries = 1000000
stopasgroup = true
killasgroup = true
stopwaitsecs = 15
redirect_stderr = true
stdout_logfile = {node}/log/{process}.log
stdout_logfile_maxbytes = 20MB
stdout_logfile_backups = 2
"""

# The command goes through this script, so that supervisor never parses the user's text.
RUN = """\
#!/bin/sh
# Managed by daskops
(umask 077; cat {inputs} >{copies}/"$SUPERVISOR_PROCESS_NAME.inputs")
case $SUPERVISOR_PROCESS_NAME in
{cases}esac
cd {directory} && exec {command} "$@"
"""


class Program:
    def __init__(self, params: dict[str, Any]) -> None:
        self.name = params["name"]
        self.node = Path(params["node_dir"])
        self.folder = self.node / "programs" / self.name
        own = [self.folder / name for name in ("run", *params["files"])]
        self.inputs = [*own, *map(Path, params["inputs"])]
        copies = params["copies"]
        many = len(copies) > 1
        self.processes = [f"{self.name}-{n}" for n in range(len(copies))] if many else [self.name]
        conf = CONF.format(
            name=self.name,
            process=f"{self.name}-%(process_num)d" if many else self.name,
            count=len(self.processes),
            folder=self.folder,
            node=self.node,
        )
        export = f"export {params['numbered']}=%d; " if params["numbered"] else ""
        cases = (
            f"  {process}) {export and export % number}set -- {shlex.quote(copy)} ;;\n"
            for number, (process, copy) in enumerate(zip(self.processes, copies))
        )
        run = RUN.format(
            inputs=shlex.join(map(str, self.inputs)),
            copies=shlex.quote(str(self.node / "run")),
            cases="".join(cases),
            directory=shlex.quote(params["directory"]),
            command=shlex.join(params["command"]),
        )
        self.files = {**params["files"], "program.conf": conf, "run": run}

    def start(self, check_mode: bool) -> list[str]:
        files = sync(self.folder, self.files, 0o640, check_mode)
        changed = [f"programs/{self.name}/{name}" for name in files]
        wait_for(lambda: connect(self.node) is not None, 0 if check_mode else 30)
        api = connect(self.node)
        if check_mode:
            stale = self.processes if api is None else self._stale(api)
            return [*changed, *map(STALE.format, stale)]
        if api is None:
            raise Failure("supervisord does not answer")
        added, altered, _ = api.reloadConfig()[0]
        stale = self.processes if self.name in [*added, *altered] else self._stale(api)
        if stale == self.processes:
            self._unload(api)
            api.addProcessGroup(self.name)
        else:
            for process in stale:
                with contextlib.suppress(Fault):  # it was not running
                    api.stopProcess(f"{self.name}:{process}")
                api.startProcess(f"{self.name}:{process}", False)
        wait_for(lambda: all(map(self._on_current_inputs, stale)), 5)
        return [*changed, *map(STALE.format, stale)]

    def remove(self, check_mode: bool) -> list[str]:
        if not self.folder.exists():
            return []
        if not check_mode:
            if (api := connect(self.node)) is not None:
                self._unload(api)
            shutil.rmtree(self.folder)
        return [f"programs/{self.name}"]

    def _stale(self, api: Any) -> list[str]:
        """The processes that are not running, or not on the current settings."""
        states = {each["name"]: each["statename"] for each in api.getAllProcessInfo()}
        return [
            process
            for process in self.processes
            if states.get(process) not in RUNNING or not self._on_current_inputs(process)
        ]

    def _on_current_inputs(self, process: str) -> bool:
        try:
            started_with = (self.node / "run" / f"{process}.inputs").read_bytes()
            return started_with == b"".join(path.read_bytes() for path in self.inputs)
        except OSError:
            return False

    def _unload(self, api: Any) -> None:
        with contextlib.suppress(Fault):  # it was not loaded
            api.stopProcessGroup(self.name)
            api.removeProcessGroup(self.name)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "node_dir": {"type": "path", "required": True},
            "name": {"type": "str", "required": True},
            "command": {"type": "list", "elements": "str", "default": []},
            "copies": {"type": "list", "elements": "str", "default": []},
            "numbered": {"type": "str"},
            "directory": {"type": "path", "default": "/"},
            "files": {"type": "dict", "default": {}, "no_log": True},
            "inputs": {"type": "list", "elements": "path", "default": []},
            "state": {"type": "str", "default": "started", "choices": ["started", "absent"]},
        },
        supports_check_mode=True,
    )
    program = Program(module.params)
    act = program.start if module.params["state"] == "started" else program.remove
    with reporting(module):
        try:
            what = act(module.check_mode)
            module.exit_json(changed=bool(what), what=what)
        except Fault as fault:
            raise Failure(f"supervisord refused: {fault.faultString}") from None


if __name__ == "__main__":
    main()
