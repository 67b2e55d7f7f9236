"""What a command found: one row for every node."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

from daskops.model.errors import DaskopsError
from daskops.model.node import Node, Role


class Status(StrEnum):
    READY = "ready"
    FAILED = "failed"
    UNREACHABLE = "unreachable"
    PENDING = "pending"
    STOPPED = "stopped"
    REMOVED = "removed"
    NOT_LAUNCHED = "not-launched"


@dataclass(frozen=True)
class Cause:
    """Why a node is not ready. Nodes with the same step and message share a cause."""

    step: str
    message: str
    log: str = field(default="", compare=False)


@dataclass
class Tasks:
    """Ansible's tasks on one node. As in Ansible's own recap, `ok` includes `changed`."""

    ok: int = 0
    changed: int = 0
    failed: int = 0


@dataclass
class Row:
    name: str
    role: Role
    group: str | None
    instance_id: str | None = None
    address: str | None = None
    instance_type: str | None = None
    spot: bool = False
    status: Status = Status.PENDING
    workers: int = 0
    tasks: Tasks = field(default_factory=Tasks)
    changes: list[str] = field(default_factory=list)  # tasks that changed, or would change, it
    drift: list[str] = field(default_factory=list)  # those tasks, with what each found wrong
    hand_installed: list[str] = field(default_factory=list)
    error: Cause | None = None

    @classmethod
    def of(cls, node: Node) -> Self:
        return cls(
            node.name, node.role, node.group, node.id, node.address, node.instance_type, node.spot
        )

    def fail(self, cause: Cause, status: Status = Status.FAILED) -> None:
        self.status, self.error = status, cause


@dataclass
class Report:
    cluster: str
    rows: list[Row]
    computes: bool = False
    drift: bool = False
    problem: str | None = None  # what went wrong, in one line
    notes: list[str] = field(default_factory=list)
    shutdown: dict[str, Any] | None = None  # when the cluster stops by itself
    price: dict[str, Any] | None = None

    @property
    def exit_code(self) -> int:
        if self.drift:
            return 4
        if self.problem is None:
            return 0
        return 3 if self.computes else 1

    def causes(self) -> dict[Cause, list[str]]:
        """Each distinct cause, with the names of the nodes that share it."""
        shared: dict[Cause, list[str]] = {}
        for row in self.rows:
            if row.error:
                shared.setdefault(row.error, []).append(row.name)
        return shared

    def as_json(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster,
            "ok": self.exit_code == 0,
            "nodes": [asdict(row) for row in self.rows],
            "notes": self.notes,
            **({"shutdown": self.shutdown} if self.shutdown else {}),
            **({"price": self.price} if self.price else {}),
            **({"error": self.problem} if self.problem else {}),
        }


class ClusterError(DaskopsError):
    """Some nodes are not ready. `report` has a row for each node, and `logs` what they wrote."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
        self.logs = {row.name: row.error.log for row in report.rows if row.error and row.error.log}

    def __str__(self) -> str:
        lines = [f"{self.report.cluster}: {self.report.problem}"]
        for cause, names in self.report.causes().items():
            lines.append(f"{', '.join(names)}: {cause.step}: {cause.message}")
            lines += [f"  | {line}" for line in cause.log.splitlines()]
        return "\n".join(lines)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")
