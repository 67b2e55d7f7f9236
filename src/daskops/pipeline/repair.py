"""`repair`: provision, then restart what is frozen, then reboot, then replace."""

from dataclasses import dataclass, field

from daskops.converge import inventory
from daskops.converge.runner import Run
from daskops.model.node import Node
from daskops.model.report import Report, Status
from daskops.pipeline import notebooks, operation, shrinking, up, variables
from daskops.pipeline.locking import Locking
from daskops.pipeline.operation import Call, Operation
from daskops.pipeline.plan import plan
from daskops.pipeline.reach import REBOOT_SECONDS

# A new machine would meet these again.
NOT_THE_MACHINE = ("head", "source", "solve", "terminate")
EVERYTHING = up.Options(shrink=False)


def repair(call: Call, replace_head: bool, force: bool) -> Report:
    with operation.begin(call, applying=True) as op:
        op.cluster.require_nodes()
        return Repair(op, replace_head, force).run()


@dataclass
class Repair:
    op: Operation
    replace_head: bool
    force: bool  # whether a node may go down with data that cannot move
    spared: set[str] = field(default_factory=set)

    def run(self) -> Report:
        op = self.op
        report = up.converge(op, EVERYTHING)
        for mend_head in (self._restart_head, self._reboot_head, self._replace_head):
            head = op.cluster.head
            if head and op.provisioning.rows[head.id].error and mend_head(head):
                report = up.converge(op, EVERYTHING)
        for mend in (self._restart, self._reboot, self._replace):
            checked = op.provisioning.verification
            if checked and checked.scheduler_up and (nodes := mend(self._broken())):
                report = op.provisioning.run(Locking(op.cluster, op.client, keep=True), nodes)
        return op.provisioning.report() if op.provisioning.rows else report

    def _broken(self) -> list[Node]:
        rows = self.op.provisioning.rows
        return [
            node
            for node in self.op.cluster.nodes
            if node.role == "worker" and node.id not in self.spared
            if (error := rows[node.id].error) and error.step not in NOT_THE_MACHINE
        ]

    def _note(self, text: str) -> None:
        self.op.provisioning.notes.append(text)

    def _restart(self, nodes: list[Node]) -> list[Node]:
        op = self.op
        frozen = op.provisioning.verification.frozen if op.provisioning.verification else {}
        rows = op.provisioning.rows
        nodes = [n for n in nodes if n.id in frozen and rows[n.id].status is Status.FAILED]
        hosts = {}
        for node in nodes:
            op.cluster.observer.step(node.name, "restarting what is frozen")
            connection = op.reach.to(node)
            settings = variables.layout(connection.host) | {"supervisor_frozen": frozen[node.id]}
            hosts[node.id] = inventory.entry(connection.login, settings)
        if not hosts:
            return []
        run = Run(
            "restart.yml", hosts, op.cluster.folder.subfolder("runs"), op.provisioning.seconds
        )
        outcomes = run.outcomes()
        for node in nodes:
            outcome = outcomes[node.id]
            self.spared |= {node.id} if outcome.notes else set()
            for text in [*(["restarted what was frozen"] * outcome.tasks.changed), *outcome.notes]:
                self._note(f"{node.name}: {text}")
        return [node for node in nodes if outcomes[node.id].tasks.changed]

    def _reboot(self, nodes: list[Node]) -> list[Node]:
        running = [node for node in self._each_for_itself(nodes) if node.state == "running"]
        return self._power_cycle(self._emptied(running))

    def _replace(self, nodes: list[Node]) -> list[Node]:
        op, cluster = self.op, self.op.cluster
        if not (nodes := self._each_for_itself(nodes)):
            return []
        shrinking.confirm(op, nodes, "To replace them, this terminates")
        locking = Locking(cluster, op.client, keep=True)
        nodes = self._emptied(nodes)
        for node in nodes:
            error = op.provisioning.rows[node.id].error
            self._note(f"{node.name} ({node.id}) was replaced: {error and error.message}")
        shrinking.terminate(op, nodes)
        rows = op.provisioning.rows
        for node in nodes:
            if not rows[node.id].error:
                del rows[node.id]  # its replacement has a row, and may have its name
        return op.launch(op.prepare(plan(cluster.spec, cluster.nodes).launches, locking))

    def _each_for_itself(self, nodes: list[Node]) -> list[Node]:
        """Leave out a group whose nodes all fail alike: that is the spec's fault, not theirs."""
        if self.op.cluster.fleet is None:
            return []
        rows = self.op.provisioning.rows
        for group in dict.fromkeys(node.group for node in nodes):
            members = [rows[node.id] for node in self.op.cluster.nodes if node.group == group]
            alike = {(row.status, row.error) for row in members} == {
                (Status.FAILED, members[0].error)
            }
            if alike and members[1:]:
                self._note(f"Every node of group {group} fails alike, so none was replaced.")
                self.spared |= {str(row.instance_id) for row in members}
        return [node for node in nodes if node.id not in self.spared]

    def _emptied(self, nodes: list[Node]) -> list[Node]:
        """Those of the nodes that can go down with nothing lost that could have been saved."""
        # One at a time, so that a node whose data cannot move holds up no other.
        for node in nodes:
            try:
                shrinking.retire(self.op, [node], self.force)
            except shrinking.WouldLoseData as refusal:
                self._note(f"{refusal.reason} `daskops repair --force` goes on, and loses it.")
                self.spared.add(node.id)
        return [node for node in nodes if node.id not in self.spared]

    def _power_cycle(self, nodes: list[Node]) -> list[Node]:
        fleet = self.op.cluster.fleet
        refused = fleet.switch("reboot", nodes) if fleet else {}
        for node in nodes:
            self._note(f"{node.name}: {refused.get(node.id, 'rebooted')}")
            if node.id not in refused:
                self.op.reach.expect_boot(node, REBOOT_SECONDS)
        return [node for node in nodes if node.id not in refused]

    def _restart_head(self, head: Node) -> bool:
        return bool(self._restart([head]))

    def _reboot_head(self, head: Node) -> bool:
        row = self.op.provisioning.rows[head.id]
        stuck = row.status is Status.UNREACHABLE or (row.error and row.error.step == "scheduler")
        if not (stuck and self.op.cluster.fleet) or head.id in self.spared:
            return False
        self.op.cluster.observer.confirm(
            f"The head is {row.status}: {row.error and row.error.message}\nRebooting it keeps its "
            "files, and ends whatever the cluster is running. Reboot it?"
        )
        return bool(self._power_cycle([head]))

    def _replace_head(self, head: Node) -> bool:
        op, cluster = self.op, self.op.cluster
        if cluster.fleet is None or head.id in self.spared:
            return False
        if not self.replace_head:
            self._note(
                "The head's disk holds your notebooks, so it is replaced only with "
                "`daskops repair --replace-head`."
            )
            return False
        saved = notebooks.rescue(cluster, op.reach, head)
        heading = f"This terminates the head of {cluster.name}, {head.id}, with its disk."
        error = op.provisioning.rows[head.id].error
        cause = [f"It fails at {error.step}: {error.message}"] if error else []
        cluster.observer.confirm("\n".join([heading, *cause, *saved, "Replace it?"]))
        shrinking.terminate(op, [head])
        if op.provisioning.rows[head.id].error:
            return False
        del op.provisioning.rows[head.id]
        op.provisioning.notes += [f"The head, {head.id}, was replaced.", *saved]
        return True
