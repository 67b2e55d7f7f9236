"""Asking a node about its services."""

import json
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

from daskops.ssh.connection import Connection, SshError
from daskops.state import store

SCHEDULER_PORT, DASHBOARD_PORT, JUPYTER_PORT = 8786, 8787, 8888
LOG_LINES = 15

STATE = """\
cd "$1" || { echo NOT-INSTALLED; exit; }
bin/supervisorctl status "$2" 2>&1 | head -n 1
grep -c "exited: $2 " log/supervisord.log
tail -n "$3" "log/$2.log" 2>/dev/null
exit 0
"""


@dataclass(frozen=True)
class Service:
    name: str
    state: str  # supervisor's word for it, or MISSING
    exits: int
    log: str

    @property
    def last_error(self) -> str:
        """The log's last error, less what differs from node to node."""
        lines = [line.strip() for line in self.log.splitlines() if line.strip()]
        errors = [
            line for line in lines if re.search(r"Error|ERROR|Exception|CRITICAL|\[[CE] ", line)
        ]
        line = (errors or lines or ["it wrote nothing to its log"])[-1]
        return re.sub(r"^(\[\w )?\d{4}-\d\d-\d\d [\d:,.]+\W*", "", line)


def inspect(node: Connection, name: str) -> Service:
    command = ["sh", "-c", STATE, "sh", node.host.node_dir, name, str(LOG_LINES)]
    output = node.run(node.as_service(command)).decode(errors="replace")
    status, exits, log = [*output.split("\n", 2), "", ""][:3]
    state = re.match(rf"{name}\s+([A-Z]+)\s", status)
    return Service(
        name, state[1] if state else "MISSING", int(exits) if exits.isdigit() else 0, log
    )


def jupyter(head: Connection) -> dict[str, Any]:
    return {"port": JUPYTER_PORT, "token_file": f"{head.host.node_dir}/record/{store.TOKEN}"}


def agent_script(name: str) -> bytes:
    return (resources.files("daskops.agent") / f"{name}.py").read_bytes()


def ask_agent(head: Connection, name: str, request: object, seconds: float) -> dict[str, Any]:
    """Run one of the agent's scripts in the cluster's environment."""
    # -I keeps a file of the user's, such as dask.py, from standing in for a library.
    command = head.in_environment(["python", "-I", "-", json.dumps(request)])
    output = head.run(head.as_service(command), agent_script(name), seconds)
    try:
        answer: dict[str, Any] = json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        raise SshError(f"the {name} check printed no result") from None
    return answer
