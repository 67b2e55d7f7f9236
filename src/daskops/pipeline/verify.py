"""Deciding which nodes are ready, by making them compute."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from daskops.model.report import Cause, Row, Status
from daskops.pipeline import services, variables
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.reach import Reach
from daskops.ssh.connection import Command, Connection, SshError

MAX_START_SECONDS = 120  # for a service that is running to come into service
TRANSFER_SECONDS = 20
FIRST_WAIT, LATER_WAIT, LONGEST_WAIT = 10, 2, 30

Key = tuple[str, str]  # a node's id, and one of its services


@dataclass
class Verification:
    cluster: Cluster
    reach: Reach
    head: Connection
    rows: dict[str, Row]
    seconds: float
    unvisited: Collection[str] = ()  # nodes that are judged through the scheduler alone
    agent: Command | None = None  # already started, for the first question
    scheduler_up: bool = False
    frozen: dict[str, list[str]] = field(default_factory=dict)  # processes that do not answer
    computing: list[str] = field(default_factory=list)  # ids of the nodes that ran a task
    _exits: dict[Key, int] = field(default_factory=dict)

    def run(self) -> None:
        """Fill in the rows that have no error yet."""
        cluster, head_id = self.cluster, self.head.login.node.id
        self._nodes = {node.id: node for node in cluster.nodes if node.id in self.rows}
        self._nodes.setdefault(head_id, self.head.login.node)  # EC2 may just have taken it
        self.rows = {i: row for i, row in self.rows.items() if row.status is not Status.REMOVED}
        names = {i: variables.worker_names(cluster.spec, node) for i, node in self._nodes.items()}
        self._names = names
        awaited = (i for i in names if names[i] and i not in self.unvisited)
        required = {(i, "worker") for i in awaited if not self.rows[i].error}
        required |= {(head_id, "jupyter")} if cluster.spec.head.jupyter else set()
        for row in self.rows.values():
            if not row.error and row.instance_id not in self.unvisited:
                cluster.observer.step(row.name, "checking that it computes")
        allowed = min(self.seconds, MAX_START_SECONDS)
        deadline, wait = time.monotonic() + allowed, min(FIRST_WAIT, allowed / 2)
        while "problems" not in (answer := self._ask(required, wait, deadline)):
            self._registered = set(answer["registered"])
            late = time.monotonic() > deadline
            missing = [(node_id, name) for node_id, name in answer["missing"]]
            with ThreadPoolExecutor(32) as pool:
                lost = pool.map(self._give_up, missing, [allowed if late else 0] * len(missing))
            given_up = {key for key, gone in zip(missing, lost, strict=True) if gone}
            if (head_id, "scheduler") in given_up:
                return
            required -= given_up
            wait = LATER_WAIT
        self._record(answer)

    def _ask(self, required: set[Key], wait: float, deadline: float) -> dict[str, Any]:
        head_id = self.head.login.node.id
        longest = max(wait, min(deadline - time.monotonic(), LONGEST_WAIT))
        patience = min(max(self.seconds / 2, 10), TRANSFER_SECONDS)
        request = {
            "head": head_id,
            "workers": {node_id: each for node_id, each in self._names.items() if each},
            "unvisited": sorted(self.unvisited),
            "gpu": [node.id for node in self._nodes.values() if node.gpus],
            "required": sorted(required),
            "jupyter": services.jupyter(self.cluster.spec, self.head),
            "wait": wait,
            "longest_wait": longest,
            "patience": patience,
        }
        self._trouble, agent, self.agent = "", self.agent, None
        try:
            seconds = longest + 3 * patience + 30
            return services.ask_agent(self.head, "health", request, seconds, agent)
        except SshError as error:
            self._trouble = str(error)
            time.sleep(1)
            return {"missing": [[head_id, "scheduler"]], "registered": []}

    def _give_up(self, key: Key, waited: float) -> bool:
        """Fail the row of a service that will not come up, or has had its time."""
        node_id, name = key
        row = self.rows[node_id]
        try:
            service = services.inspect(self.reach.to(self._nodes[node_id]), name)
        except SshError as error:
            row.fail(Cause("ssh", str(error)), Status.UNREACHABLE)
            return True
        # One exit can be a worker following its scheduler's restart.
        exits = service.exits - self._exits.setdefault((node_id, service.process), service.exits)
        if service.state == "BACKOFF" and (exits >= 1 or waited):
            message = f"the {name} exits as it starts: {service.last_error}"
        elif service.state in ("MISSING", "STOPPED", "FATAL"):
            message = f"the {name} is not running"
        elif exits >= 2:
            message = f"the {name} keeps exiting: {service.last_error}"
        elif waited and name == "worker":
            message = f"its workers run, but did not register within {waited:.0f} s"
            self._suspect(node_id, set(self._names[node_id]) - self._registered)
        elif waited:
            message = f"the {name} did not answer within {waited:.0f} s. {self._trouble}".strip()
            self.frozen.setdefault(node_id, []).append(name)
        else:
            return False
        row.fail(Cause(name, message.replace("the jupyter", "JupyterLab"), service.log.strip()))
        return True

    def _log(self, node_id: str) -> str:
        if node_id in self.unvisited:
            return ""
        try:
            return services.inspect(self.reach.to(self._nodes[node_id]), "worker").log
        except SshError:
            return ""

    def _suspect(self, node_id: str, workers: Collection[str]) -> None:
        for name in workers:
            self.frozen.setdefault(node_id, []).append("worker" + name.removeprefix(node_id))

    def _record(self, answer: dict[str, Any]) -> None:
        self.scheduler_up = True
        registered, frozen = set(answer["registered"]), set(answer["frozen"])
        for node_id, row in self.rows.items():
            names = self._names.get(node_id, [])
            row.workers = len(registered.intersection(names))
            self._suspect(node_id, frozen.intersection(names))
            row.hand_installed = answer["hand_installed"].get(node_id, [])
            problem = answer["problems"].get(node_id)
            if row.workers and not problem:
                self.computing.append(node_id)
            if row.workers < len(names):
                problem = problem or "its workers are not all registered with the scheduler"
            if row.error is None and problem:
                row.fail(Cause("health", problem, self._log(node_id)))
            elif row.error is None:
                row.status = Status.READY
