"""Turning Ansible's events into an outcome for every host, whatever Ansible left out."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from daskops.model.report import Cause, Tasks
from daskops.spec.layers import without_credentials

CLOSING_STEPS = ("Done", "cluster : Take the node's fingerprint")
ROLE_IN_PATH = re.compile(r".*/roles/([^/]+)/(?:tasks|meta|handlers)/")
BOOKKEEPING = ("validate_argument_spec", "include_tasks", "include_role")
ANSI = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass
class Outcome:
    tasks: Tasks = field(default_factory=Tasks)
    changes: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: Cause | None = None
    unreachable: bool = False
    done: bool = False
    differs: bool = False  # from its fingerprint
    step: str = "ansible"  # the last task that started


class Recorder:
    def __init__(self, hosts: Iterable[str], on_role: Callable[[str, str], None]) -> None:
        self.outcomes = {host: Outcome() for host in hosts}
        self.recap = False
        self._on_role = on_role
        self._output: deque[str] = deque(maxlen=30)

    def __call__(self, event: Mapping[str, Any]) -> bool:
        """ansible-runner's event handler. Returning False keeps events off the disk."""
        kind, data = event.get("event"), _mapping(event.get("event_data"))
        self.recap |= kind == "playbook_on_stats"
        if outcome := self.outcomes.get(str(data.get("host"))):
            self._on_host(outcome, str(kind), data)
        elif kind in ("verbose", "error", "warning", "playbook_on_no_hosts_matched"):
            self._output.extend(ANSI.sub("", str(event.get("stdout") or "")).splitlines())
        return False

    def close(self, stopped: str | None, exit_code: int | None) -> dict[str, Outcome]:
        """`stopped` says why we ended the run, if we did."""
        output = "\n".join(line for line in self._output if line.strip())
        for outcome in self.outcomes.values():
            if outcome.error is None and not (outcome.done and (self.recap or stopped)):
                message = stopped or self._why_nothing(output, exit_code)
                outcome.error = Cause(outcome.step if stopped else "ansible", message, output)
        return self.outcomes

    def _why_nothing(self, output: str, exit_code: int | None) -> str:
        if error := re.search(r"(?:\[ERROR\]:|ERROR!?:?) *(.+)", output):
            return f"Ansible could not run: {error[1].strip()}"
        if self.recap:
            return "Ansible ran no playbook to its end on this node (no host matched?)"
        if exit_code is None or exit_code < 0:
            return "Ansible was killed before it finished"
        return f"Ansible exited with code {exit_code} and reported no result"

    def _on_host(self, outcome: Outcome, kind: str, data: Mapping[str, Any]) -> None:
        # When hosts go at their own pace, an event's `role` can be that of another host's task.
        role = (found := ROLE_IN_PATH.match(str(data.get("task_path")))) and found[1]
        task, result = data.get("task"), _mapping(data.get("res"))
        step = f"{role} : {task}" if role else str(task)
        counted = not str(data.get("task_action")).endswith(BOOKKEEPING)
        if kind == "runner_on_start" and counted:
            outcome.step = step
            if role:
                self._on_role(data["host"], role)
        elif kind == "runner_on_ok" and step in CLOSING_STEPS:
            # A host that has failed goes no further, so any failure before this was rescued.
            outcome.done, outcome.error, outcome.unreachable = True, None, False
            outcome.tasks.failed = 0
            outcome.differs = bool(result.get("changed"))
        elif kind == "runner_on_ok" and counted:
            outcome.tasks.ok += 1
            outcome.notes += _texts(result.get("notes"))
            if result.get("changed"):
                outcome.tasks.changed += 1
                outcome.changes.append(step)
                what = ", ".join(_texts(result.get("what")))
                outcome.drift.append(f"{step}: {what}" if what else step)
        elif kind in ("runner_on_failed", "runner_on_unreachable") and not data.get(
            "ignore_errors"
        ):
            outcome.tasks.failed += 1
            outcome.unreachable = kind == "runner_on_unreachable"
            outcome.error = _cause(step, result)


def _cause(step: str, result: Mapping[str, Any]) -> Cause:
    items = [_mapping(item) for item in result.get("results") or []]
    result = next((item for item in items if item.get("failed")), result)
    text = without_credentials(str(result.get("msg") or "").strip())
    message, _, rest = (text or "the task failed and gave no reason").partition("\n")
    stderr = str(result.get("module_stderr") or result.get("stderr") or "").strip()
    if stderr and "module_stderr" in result:  # the module never ran, and only stderr says why
        message = stderr.splitlines()[-1]
    return Cause(step, message, without_credentials(f"{rest}\n{stderr}".strip()[-3000:]))


def _texts(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else []


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
