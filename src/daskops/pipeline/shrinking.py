"""Taking workers out of a cluster. It needs the head and EC2, and logs in to no other node."""

from collections.abc import Mapping, Sequence
from typing import Any

from daskops.model.errors import DaskopsError
from daskops.model.node import Node
from daskops.model.report import Cause, Row, Status, count
from daskops.pipeline import services
from daskops.pipeline.operation import Operation
from daskops.ssh.connection import SshError

IDLE = {"workers": 0, "tasks": 0, "bytes": 0}


class WouldLoseData(DaskopsError):
    def __init__(self, reason: str) -> None:
        advice = "To go on and lose it, use `daskops scale` or `daskops remove` with --force."
        super().__init__(f"{reason} Nothing was terminated. {advice}")
        self.reason = reason


def choose(op: Operation, surplus: Mapping[str, int]) -> list[Node]:
    """Pick the nodes whose going costs least, and get the user's consent."""
    if not surplus:
        return []
    loads = _ask(op, {})["nodes"]

    def worth(node: Node) -> tuple[int, ...]:
        load = loads.get(node.id, IDLE)
        return (not node.off, load["workers"] > 0, load["tasks"], load["bytes"], -node.number)

    ranked = sorted(op.cluster.nodes, key=worth)
    leaving = [
        node
        for group, number in surplus.items()
        for node in [each for each in ranked if each.group == group][:number]
    ]
    confirm(op, leaving)
    return leaving


def confirm(op: Operation, nodes: Sequence[Node], heading: str = "This terminates") -> None:
    lines = [
        f"  {n.name}  {n.id}  {n.instance_type}" for n in sorted(nodes, key=lambda n: n.number)
    ]
    what = f"{heading} {count(len(nodes), 'worker')} of {op.cluster.name}, disks included:"
    after = "Their data moves to other workers first, and their running tasks start again there."
    op.cluster.observer.confirm("\n".join([what, *lines, after, "Go on?"]))


def retire(op: Operation, nodes: Sequence[Node], force: bool) -> None:
    """Return once nothing is held by these nodes alone. With `force`, move what can be moved."""
    running = [node for node in nodes if node.state == "running"]
    for node in running:
        op.cluster.observer.step(node.name, "moving its data")
    if not nodes:
        return
    # The scheduler may still list the workers of a machine that is gone, and need not wait on them.
    for part, regardless in (([n for n in nodes if n not in running], True), (running, force)):
        seconds = op.provisioning.seconds if part is running else 0
        request = {"nodes": [node.id for node in part], "seconds": seconds, "force": regardless}
        answer = _ask(op, request, seconds) if part else {"retired": True, "results": 0}
        if answer["results"] and regardless:
            op.provisioning.notes.append(
                f"{count(answer['results'], 'result')} could not be moved: {answer['why']}."
            )
        elif not (answer["retired"] or regardless):
            raise WouldLoseData(_refusal(part, answer))


def terminate(op: Operation, nodes: Sequence[Node]) -> None:
    fleet = op.cluster.fleet
    if fleet is None or not nodes:
        return
    refused = fleet.switch("terminate", [node for node in nodes if node.alive])
    op.cluster.track()
    for node in nodes:
        row = op.provisioning.rows[node.id] = Row.of(node)
        row.status = Status.REMOVED
        if node.id in refused:
            row.fail(Cause("terminate", refused[node.id]))
        op.cluster.observer.step(node.name, str(row.status))


def _ask(op: Operation, request: dict[str, Any], seconds: float = 0) -> dict[str, Any]:
    node = op.cluster.head
    nothing = {"nodes": {}, "results": 0}
    if node is None or node.off:  # so there is no scheduler, and no data
        return nothing | {"retired": True}
    if (head := op.head()) is None:
        return nothing | {"retired": False, "why": op.trouble}
    try:
        return services.ask_agent(head, "retire", request, seconds + 60)
    except SshError as error:
        unused = not head.host.has_environment
        return nothing | {"retired": unused, "why": f"the head cannot be asked: {error}"}


def _refusal(nodes: Sequence[Node], answer: dict[str, Any]) -> str:
    names = ", ".join(node.name for node in nodes)
    if answer["results"]:
        held = f"{count(answer['results'], 'result')} ({answer['bytes'] / 1e6:,.1f} MB)"
        stake = f"{held} on {names} would be lost"
    else:
        stake = f"Whatever is held on {names} cannot be moved"
    return f"{stake}: {answer['why']}."
