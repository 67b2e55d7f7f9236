"""Converging nodes in waves: the head, the workers that answer, then late arrivals.

Waves overlap. A worker's play waits, inside the conda role, for the node that builds its
environment, and is called off if that node or the head fails.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from daskops.converge import inventory
from daskops.converge.events import Outcome
from daskops.converge.inventory import Entry
from daskops.converge.runner import Run
from daskops.model.errors import DaskopsError
from daskops.model.node import Node
from daskops.model.report import Cause, Row, Status
from daskops.pipeline import own_roles, record, shortcut, variables
from daskops.pipeline.arrivals import batches
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.pipeline.reach import NodeFailure, Reach
from daskops.ssh.connection import Connection

MAX_WAVES = 16
HEAD_START_SECONDS = 4


def blame(node: Node) -> Cause:
    if node.role == "head":
        return Cause("head", f"the head, {node.name}, is not ready")
    return Cause("source", f"{node.name}, which builds this node's environment, is not ready")


def admit(cluster: Cluster, attempt: Future[Connection], row: Row) -> Connection | None:
    """The node's connection. If it has none, or is another cluster's, its row says so."""
    try:
        connection = attempt.result()
    except NodeFailure as failure:
        row.address = failure.node.address
        row.fail(failure.cause, failure.status)
        return None
    row.address, host = connection.login.node.address, connection.host
    if cluster.fleet is None and host.cluster_id not in ("", cluster.id):
        remedy = f"daskops destroy --name {host.cluster_name}"
        row.fail(Cause("ssh", f"it belongs to another cluster. To free it, run `{remedy}`"))
        return None
    return connection


@dataclass(frozen=True)
class Wave:
    playbook: str
    members: dict[Connection, Entry]
    needs: list[Connection]  # the nodes whose failure calls it off
    seconds: float

    def only(self, wanted: Callable[[Connection, Entry], bool]) -> "Wave":
        return replace(self, members={c: e for c, e in self.members.items() if wanted(c, e)})

    @property
    def hosts(self) -> dict[str, Entry]:
        return {each.login.node.id: entry for each, entry in self.members.items()}


@dataclass
class Waves:
    cluster: Cluster
    locking: Locking
    rows: dict[str, Row]  # by node id
    seconds: float
    check: bool
    skip: Sequence[str] = ()  # parts of the playbooks
    force: bool = False  # whether a node that matches its fingerprint gets the playbook too
    on_dask: Callable[[], None] = lambda: None  # the head's software and settings are in place
    notes: list[str] = field(default_factory=list)
    converged: list[Connection] = field(default_factory=list)
    _interrupted: threading.Event = field(default_factory=threading.Event)
    _head_is_away: threading.Event = field(default_factory=threading.Event)

    def run(self, reach: Reach, head: Connection, nodes: Sequence[Node]) -> None:
        """Converge these nodes. The head serves the environment, whether or not it is one."""
        self._head = head
        workers = [node for node in nodes if node.role == "worker"]
        self._scratch = self.cluster.folder.subfolder("runs")
        self._roles = own_roles.unpack(self.cluster, self._scratch)
        self._builders = {(head.host.platform, head.host.prefix): head}
        with ThreadPoolExecutor(MAX_WAVES) as self._pool:
            try:
                with_head = len(workers) < len(nodes)
                if head.host.has_software or not with_head:
                    self._head_is_away.set()
                self._running = [] if with_head else self._tell_head()
                known = [self._admit(self._wave("head.yml", [head], None))] if with_head else []
                for batch in self._arrivals(reach, workers):
                    self._compare([*known, *map(self._admit, self._worker_waves(batch))])
                    known = []
                self._compare(known)
                for wave in self._running:
                    wave.result()
            finally:
                self._interrupted.set()
                self._head_is_away.set()
        shutil.rmtree(self._scratch, ignore_errors=True)  # with whatever a killed run left

    def _arrivals(self, reach: Reach, workers: Sequence[Node]) -> Iterator[list[Connection]]:
        waiting = {future: node_id for node_id, future in reach.start(workers).items()}
        for batch in batches(waiting, lambda: self._failed(self._head)):
            admitted = (admit(self.cluster, each, self.rows[waiting[each]]) for each in batch)
            yield [connection for connection in admitted if connection]

    def _worker_waves(self, batch: list[Connection]) -> Iterator[Wave]:
        """One node of each platform and prefix builds, and the rest copy from it."""
        followers: dict[Connection, list[Connection]] = {}
        for connection in sorted(batch, key=lambda each: each.login.node.number):
            variant = (connection.host.platform, connection.host.prefix)
            builder = self._builders.setdefault(variant, connection)
            if builder is connection:
                yield self._wave("workers.yml", [connection], None)
            else:
                followers.setdefault(builder, []).append(connection)
        for builder, members in followers.items():
            yield self._wave("workers.yml", members, builder)

    def _admit(self, wave: Wave) -> Wave:
        """Start the nodes that certainly have work to do, and return the others."""

        def known(node: Connection, entry: Entry) -> bool:
            return not self.force and entry["vars"]["cluster_inputs"] == node.host.inputs != ""

        self._start(wave.only(lambda node, entry: not known(node, entry)))
        return wave.only(known)

    def _compare(self, waves: list[Wave]) -> None:
        """Start the nodes that differ from their fingerprints."""
        if not (hosts := {name: entry for wave in waves for name, entry in wave.hosts.items()}):
            return
        for name in hosts:
            self.cluster.observer.step(self.rows[name].name, "comparing with its last run")
        began = time.monotonic()
        run = Run("compare.yml", hosts, self._scratch, self.seconds / 2, self.check)
        same = shortcut.unchanged(replace(run, called_off=self._called_off))
        left = self.seconds - (time.monotonic() - began)
        for wave in waves:
            for node in (each for each in wave.members if each.login.node.id in same):
                same[node.login.node.id].tasks.ok += 1  # the comparison
                self._take(wave, node, same[node.login.node.id])
            changed = wave.only(lambda node, _: node.login.node.id not in same)
            self._start(replace(changed, seconds=left))

    def _start(self, wave: Wave) -> None:
        if wave.members:
            self._running.append(self._pool.submit(self._converge, wave))

    def _tell_head(self) -> list[Future[None]]:
        """Other machines learn of a new spec from the head's copy."""
        head = self._head
        if head.host.revision >= record.revision(self.cluster):
            return []
        settings = variables.layout(head.host) | {"cluster_record": record.for_head(self.cluster)}
        hosts = {head.login.node.id: inventory.entry(head.login, settings)}

        def write() -> None:
            run = Run(
                "record.yml",
                hosts,
                self._scratch,
                self.seconds,
                called_off=self._called_off,
                brief=True,
            )
            if error := run.outcomes()[head.login.node.id].error:
                self.notes.append(f"The head still has the old spec: {error.message}")

        return [self._pool.submit(write)]

    def _wave(self, playbook: str, members: list[Connection], source: Connection | None) -> Wave:
        needs = [each for each in (self._head, source) if each and each not in members]
        try:
            entries = {each: self._entry(each, source) for each in members}
        except DaskopsError as error:  # no lock can be made for their platform
            entries = {}
            for each in members:
                self.rows[each.login.node.id].fail(Cause("solve", str(error)))
        return Wave(playbook, entries, needs, self.seconds)

    def _entry(self, node: Connection, source: Connection | None) -> Entry:
        more = {
            "daskops_skip": list(self.skip),
            "daskops_own_roles": own_roles.for_node(self._roles, node.login.node),
        }
        head, origin = self._head.host, source.host if source else None
        entry = variables.entry(self.cluster, self.locking, node, head, origin, self.seconds, more)
        entry["vars"]["cluster_inputs"] = shortcut.inputs(entry)
        return entry

    def _converge(self, wave: Wave) -> None:
        needs, is_head = wave.needs, self._head in wave.members

        def on_role(host: str, role: str) -> None:
            self.cluster.observer.step(self.rows[host].name, f"role {role}")
            if is_head and role == "conda":
                self._head_is_away.set()
            if is_head and role == "dask_scheduler" and not self.skip:
                self.on_dask()

        # Everything waits for the head's build, so this machine's cores serve the head first.
        self._head_is_away.wait(0 if is_head else HEAD_START_SECONDS)
        outcomes = Run(
            wave.playbook,
            wave.hosts,
            self._scratch,
            # Those who wait for a build must outlast it, for its failure to be the one reported.
            wave.seconds + (5 if needs else 0),
            self.check,
            on_role=on_role,
            called_off=lambda: self._called_off(needs),
        ).outcomes()
        for member in wave.members:
            self._take(wave, member, outcomes[member.login.node.id])

    def _take(self, wave: Wave, member: Connection, outcome: Outcome) -> None:
        row = self.rows[member.login.node.id]
        row.tasks, row.changes, row.drift = outcome.tasks, outcome.changes, outcome.drift
        self.notes += [f"{row.name}: {note}" for note in outcome.notes]
        if outcome.error and outcome.error.message == "called off":
            row.fail(blame(next(filter(self._failed, wave.needs), self._head).login.node))
        elif outcome.error:
            row.fail(outcome.error, Status.UNREACHABLE if outcome.unreachable else Status.FAILED)
        else:
            self.converged.append(member)
        self.cluster.observer.step(row.name, str(row.status) if row.error else "provisioned")

    def _called_off(self, needs: Sequence[Connection] = ()) -> str | None:
        return "called off" if self._interrupted.is_set() or any(map(self._failed, needs)) else None

    def _failed(self, connection: Connection) -> bool:
        return self.rows[connection.login.node.id].error is not None
