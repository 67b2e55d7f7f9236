"""What must happen for the machines to match the spec. Nothing here has an effect."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from daskops.model.node import Node, Role
from daskops.model.report import Row, count
from daskops.spec.schema import Spec


@dataclass(frozen=True)
class Launch:
    role: Role
    group: str | None
    types: tuple[str, ...]
    count: int
    first: int  # the first node's number
    spot: bool = False

    def rows(self) -> list[Row]:
        numbers = range(self.first, self.first + self.count)
        return [Row(f"node-{number}", self.role, self.group) for number in numbers]

    def __str__(self) -> str:
        what = count(self.count, "worker") if self.group else "the head"
        market, group = ", spot" if self.spot else "", f", group {self.group}" if self.group else ""
        return f"{what} ({' or '.join(self.types)}{market}{group})"


@dataclass(frozen=True)
class Plan:
    launches: tuple[Launch, ...] = ()
    stopped: tuple[Node, ...] = ()
    surplus: dict[str, int] = field(default_factory=dict)  # by group
    other_type: tuple[Node, ...] = ()

    def describe(self) -> list[str]:
        lines = [f"Launch {launch}" for launch in self.launches]
        lines += [f"Start {node.name}" for node in self.stopped]
        return lines + [
            f"Terminate {count(number, 'worker')} (group {group})"
            for group, number in self.surplus.items()
        ]


def plan(spec: Spec, nodes: Sequence[Node]) -> Plan:
    if spec.instances:
        return Plan()
    launches = []
    if not any(node.role == "head" for node in nodes):
        launches.append(Launch("head", None, tuple(spec.head.type), 1, 0))
    number = max((node.number for node in nodes), default=0) + 1
    for name, group in spec.workers.items():
        if (lacking := group.count - sum(node.group == name for node in nodes)) > 0:
            launches.append(Launch("worker", name, tuple(group.type), lacking, number, group.spot))
            number += lacking
    surplus = {}
    for name in dict.fromkeys(node.group for node in nodes if node.group):
        wanted = spec.workers[name].count if name in spec.workers else 0
        if (extra := sum(node.group == name for node in nodes) - wanted) > 0:
            surplus[name] = extra
    return Plan(
        launches=tuple(launches),
        stopped=tuple(node for node in nodes if node.off),
        surplus=surplus,
        other_type=tuple(node for node in nodes if not _fits(spec, node)),
    )


def _fits(spec: Spec, node: Node) -> bool:
    if node.group not in spec.workers:
        return node.role == "worker" or node.instance_type in spec.head.type
    group = spec.group(node.group)
    market = node.spot == group.spot or (group.spot and group.on_demand_fallback)
    return market and node.instance_type in group.type
