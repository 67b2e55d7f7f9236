"""Asking a node about its services."""

import json
import math
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

from daskops.model.errors import DaskopsError
from daskops.model.report import count
from daskops.spec.schema import Spec
from daskops.ssh.connection import LOOK, Command, Connection, SshError
from daskops.state import store

LOG_LINES = 15
EARLY_SECONDS = 1800  # after which the check starts another agent
FRAME = re.compile(r"\s|Traceback \(|The above exception|During handling")
ERROR = re.compile(r"Error\b|ERROR|Exception\b|CRITICAL|^\[[CE] |NVMLError")
WRAPPER = re.compile(r"(?i)failed to (start|initialize)|failure-to-start|nanny-instantiate-failed")
AGENT_IMPORT = re.compile(rb"^from daskops\.agent\.(\w+) import .*$", re.M)
TIMESTAMP = re.compile(r"^(\[\w )?\d{4}-\d\d-\d\d [\d:,.]+\W*")

AGENT = (
    "import json, signal, sys, distributed; "
    "seconds, sys.argv[1], script = json.load(sys.stdin); signal.alarm(seconds); exec(script)"
)

# Of a service's processes, the one that is doing worst.
STATE = """\
cd "$1" || exit 0
every=$(bin/supervisorctl status "$2:*" 2>&1)
lines=$3
worst=$(for state in BACKOFF FATAL STOPPED EXITED STARTING RUNNING STOPPING; do
  echo "$every" | grep " $state "
done | head -n 1)
set -f -- $worst
set -- "${1#*:}" "$2"
echo "daskops-service $1 $2 $(grep -c "exited: $1 " log/supervisord.log)"
tail -n "$lines" "log/$1.log" 2>/dev/null
exit 0
"""


@dataclass(frozen=True)
class Service:
    process: str
    state: str  # supervisor's word for it, or MISSING
    exits: int
    log: str

    @property
    def last_error(self) -> str:
        """The log's last error, less what differs from node to node."""
        lines = self.log.splitlines() or ["it wrote nothing to its log"]
        errors = [line for line in lines if ERROR.search(line)]
        causes = [line for line in errors if not WRAPPER.search(line)]
        return TIMESTAMP.sub("", (causes or errors or lines)[-1])


def condensed(log: str) -> str:
    """The end of a log, without the frames of its tracebacks."""
    lines = [line for line in log.splitlines() if line.strip() and not FRAME.match(line)]
    return "\n".join(lines[-LOG_LINES:])


def inspect(node: Connection, name: str) -> Service:
    command = ["sh", "-c", STATE, "sh", node.host.node_dir, name, str(LOG_LINES * 30)]
    output = node.run(node.as_service(command)).decode(errors="replace")
    found = re.search(rf"daskops-service ({name}\S*) ([A-Z]+) (\d+)\n(.*)", output, re.DOTALL)
    if found is None:
        return Service(name, "MISSING", 0, "")
    return Service(found[1], found[2], int(found[3]), condensed(found[4]))


def jupyter(spec: Spec, head: Connection) -> dict[str, Any]:
    return {"port": spec.ports.jupyter, "token_file": f"{head.host.node_dir}/record/{store.TOKEN}"}


def agent_script(name: str) -> bytes:
    """As one file, since nodes do not have daskops."""
    source = (resources.files("daskops.agent") / f"{name}.py").read_bytes()
    return AGENT_IMPORT.sub(lambda found: agent_script(found[1].decode()), source)


def require_own_jupyter(spec: Spec, head: Connection) -> None:
    script = agent_script("jupyter") + f"print(jupyter_listens({spec.ports.jupyter}))".encode()
    if head.run(head.as_service([head.host.python, "-IS", "-"]), script).split()[-1:] != [b"True"]:
        raise DaskopsError(
            f"JupyterLab is not what listens on the head's port {spec.ports.jupyter}. "
            "`daskops status` says why."
        )


def losses(spec: Spec, head: Connection, dask: bool = True, kernels: bool = True) -> str:
    """What restarting these would lose, in words. Empty if nothing."""
    if not head.host.has_environment:
        return ""
    busy = ask_agent(head, "activity", jupyter(spec, head), 60)
    kinds = (
        ("tasks", "unfinished task", dask),
        ("results", "held result", dask),
        ("kernels", "live notebook kernel", kernels),
    )
    return ", ".join(count(busy[key], noun) for key, noun, lost in kinds if lost and busy[key])


def start_agent(head: Connection, lifetime: float) -> Command:
    """A Python in the cluster's environment, which imports Dask and then waits to be asked."""
    # -I keeps a file of the user's, such as dask.py, from standing in for a library.
    command = head.in_environment(["python", "-Ic", AGENT, LOOK])
    command = ["timeout", str(math.ceil(lifetime)), *command]  # ending ssh would not end it
    return head.begin(head.as_service(command))


@dataclass
class EarlyAgent:
    """The check's agent, which imports Dask while the nodes are still being worked on."""

    head: Connection
    command: Command | None = None

    def start(self) -> None:
        """It replaces an earlier one, which may have imported an older environment."""
        self.close()
        self.command = start_agent(self.head, EARLY_SECONDS)

    def close(self) -> None:
        if self.command:
            self.command.close()
        self.command = None


def ask_agent(
    head: Connection, name: str, request: object, seconds: float, started: Command | None = None
) -> dict[str, Any]:
    """Run one of the agent's scripts."""
    order = [math.ceil(seconds), json.dumps(request), agent_script(name).decode()]
    output = (started or start_agent(head, seconds)).finish(json.dumps(order).encode(), seconds)
    try:
        answer: dict[str, Any] = json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        raise SshError(f"the {name} check printed no result") from None
    return answer
