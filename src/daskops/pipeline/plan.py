"""What must happen for the machines to match the spec. Nothing here has an effect."""

from collections.abc import Sequence
from dataclasses import dataclass

from daskops.model.node import Node, Role
from daskops.model.report import Row, count
from daskops.spec.schema import Spec


@dataclass(frozen=True)
class Launch:
    role: Role
    group: str | None
    type: str
    count: int
    first: int  # the first node's number

    def rows(self) -> list[Row]:
        numbers = range(self.first, self.first + self.count)
        return [Row(f"node-{number}", self.role, self.group) for number in numbers]

    def __str__(self) -> str:
        what = count(self.count, "worker") if self.group else "the head"
        return f"{what} ({self.type}{f', group {self.group}' if self.group else ''})"


@dataclass(frozen=True)
class Plan:
    launches: tuple[Launch, ...] = ()
    stopped: tuple[Node, ...] = ()
    surplus: tuple[Node, ...] = ()
    other_type: tuple[Node, ...] = ()

    def describe(self) -> list[str]:
        lines = [f"Launch {launch}" for launch in self.launches]
        return lines + [f"Start {node.name}" for node in self.stopped]


def plan(spec: Spec, nodes: Sequence[Node]) -> Plan:
    if spec.instances:
        return Plan()
    launches = []
    if not any(node.role == "head" for node in nodes):
        launches.append(Launch("head", None, spec.head.type, 1, 0))
    number = max((node.number for node in nodes), default=0) + 1
    for name, group in spec.workers.items():
        if (lacking := group.count - sum(node.group == name for node in nodes)) > 0:
            launches.append(Launch("worker", name, group.type, lacking, number))
            number += lacking
    surplus = []
    for name in dict.fromkeys(node.group for node in nodes if node.group):
        wanted = spec.workers[name].count if name in spec.workers else 0
        surplus += [node for node in nodes if node.group == name][wanted:]
    return Plan(
        launches=tuple(launches),
        stopped=tuple(node for node in nodes if node.state == "stopped"),
        surplus=tuple(surplus),
        other_type=tuple(node for node in nodes if node.instance_type != _type_for(spec, node)),
    )


def _type_for(spec: Spec, node: Node) -> str:
    return spec.group(node.group).type if node.group else spec.head.type
