"""Logging in to nodes, all at once, each until its own deadline."""

import resource
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from daskops.model.errors import DaskopsError
from daskops.model.node import Node
from daskops.model.report import Cause, Status
from daskops.pipeline.cluster import Cluster
from daskops.ssh import agent
from daskops.ssh.connection import PROBE_SECONDS, Connection, SshError
from daskops.ssh.probe import Unsupported

BOOT_SECONDS = 300  # how long a new instance may take to answer
REBOOT_SECONDS = 540  # EC2 gives a hung machine four minutes before it resets it
GRACE_SECONDS = 10  # how long any other machine may


class NodeFailure(DaskopsError):
    def __init__(self, node: Node, step: str, message: str, status: Status) -> None:
        super().__init__(f"{node.name} is {status}: {message}")
        self.node = node
        self.cause, self.status = Cause(step, message), status


def why_gone(node: Node) -> str:
    return f"the instance was terminated. {node.state_reason}".strip()


def why_off(node: Node) -> str:
    itself = "InstanceInitiatedShutdown" in node.state_reason
    how = "has powered itself off" if itself else f"is {node.state}"
    return f"the instance {how}. `daskops start` starts it"


class Reach:
    """Holds one connection to each node that it is asked for, and closes them all on exit.

    With `hold`, the cluster does not count as idle while they are open.
    """

    def __init__(
        self,
        cluster: Cluster,
        seconds: float = BOOT_SECONDS,
        grace: float = GRACE_SECONDS,
        hold: bool = False,
    ) -> None:
        self._cluster, self._hold = cluster, hold
        self._old_boots: dict[str, str] = {}
        self._seconds, self._grace = seconds, grace
        self._attempts: dict[str, Future[Connection]] = {}
        self._connections: list[Connection] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.booting: dict[str, float] = {}  # how long each that this command started may take

    def __enter__(self) -> Self:
        # A socket's path has a short limit, and macOS's own temporary folder uses most of it.
        self._sockets = Path(tempfile.mkdtemp(prefix="daskops-", dir="/tmp"))
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        ceiling = 10240 if hard == resource.RLIM_INFINITY else min(hard, 10240)
        if 0 <= soft < ceiling:  # each connection holds three pipes
            resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, hard))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed.set()
        for connection in self._connections:
            connection.close()
        shutil.rmtree(self._sockets, ignore_errors=True)

    def start(self, nodes: Iterable[Node]) -> dict[str, Future[Connection]]:
        """Each future gives a connection, or raises NodeFailure."""
        futures = {}
        for node in nodes:
            if node.id not in self._attempts:
                self._attempts[node.id] = attempt = Future[Connection]()
                try:
                    threading.Thread(target=self._try, args=(node, attempt), daemon=True).start()
                except RuntimeError:  # Python 3.12 starts no thread once it is exiting
                    self._try(node, attempt)
            futures[node.id] = self._attempts[node.id]
        return futures

    def to(self, node: Node) -> Connection:
        return self.start([node])[node.id].result()

    def expect_boot(self, node: Node, seconds: float = BOOT_SECONDS) -> None:
        """The node is starting or rebooting: log in to it afresh, once it has."""
        attempt = self._attempts.pop(node.id, None)
        if attempt and not attempt.exception():
            self._old_boots[node.id] = attempt.result().host.boot_id
            attempt.result().close()
        self.booting[node.id] = seconds

    def forget(self, nodes: Iterable[Node]) -> None:
        """Log in to these afresh, when they are next asked for."""
        for node in nodes:
            self._attempts.pop(node.id, None)

    def give_up(self, node: Node, message: str) -> NodeFailure:
        failure = NodeFailure(node, "ssh", message, Status.UNREACHABLE)
        self._attempts[node.id] = Future()
        self._attempts[node.id].set_exception(failure)
        return failure

    def _try(self, node: Node, attempt: Future[Connection]) -> None:
        try:
            attempt.set_result(self._log_in(node))
        except NodeFailure as failure:
            attempt.set_exception(failure)
        except Exception as error:  # a thread that died in silence would leave its node no row
            message = str(error) if isinstance(error, DaskopsError | Unsupported) else repr(error)
            attempt.set_exception(NodeFailure(node, "ssh", message, Status.FAILED))

    def _log_in(self, node: Node) -> Connection:
        cluster, boot = self._cluster, self._boot_allowance(node)
        deadline = time.monotonic() + min(max(boot, self._grace), self._seconds)
        cluster.observer.step(node.name, "booting" if boot else "connecting")
        pause = 0.25
        while True:
            if node.state == "running" and node.address:
                try:
                    return self._connect_with_any_key(node, deadline)
                except SshError as error:
                    failure = NodeFailure(node, "ssh", str(error), Status.UNREACHABLE)
                    # On first boot, sshd can be up before the key is in place.
                    if error.permanent or (
                        error.refused and (not boot or cluster.launched_with_another_key(node))
                    ):
                        raise failure from None
                    if error.refused:
                        deadline = min(deadline, time.monotonic() + 60)
            elif node.state == "pending" or (node.alive and node.id in self.booting):
                failure = NodeFailure(node, "ec2", "the instance is still pending", Status.PENDING)
            elif node.alive:
                raise NodeFailure(node, "ec2", why_off(node), Status.STOPPED)
            else:
                raise NodeFailure(node, "ec2", why_gone(node), Status.FAILED)
            if time.monotonic() > deadline or self._closed.wait(pause):
                raise failure
            pause = min(pause * 1.15, 2)
            node = cluster.fleet.latest(node) if cluster.fleet else node

    def _connect_with_any_key(self, node: Node, deadline: float) -> Connection:
        login = self._cluster.login(node)
        least = PROBE_SECONDS if login.proxied else 10
        other_keys, searching = agent.narrowed(login), False
        while True:
            try:
                return self._connect(node, max(deadline - time.monotonic(), least))
            except SshError as error:
                wrong_keys = error.crowded or (error.refused and login.agent_keys.exists())
                if wrong_keys and not login.key and next(other_keys, False):
                    searching = True
                elif searching:  # sshd may by now be hanging up on this address
                    raise SshError(agent.NO_KEY, permanent=True) from None
                else:
                    raise

    def _boot_allowance(self, node: Node) -> float:
        if node.id in self.booting or node.state == "pending":
            return self.booting.get(node.id, BOOT_SECONDS)
        if node.launched is None or self._cluster.login(node).host_key_file.exists():
            return 0
        age = (datetime.now(UTC) - node.launched).total_seconds()
        return max(min(BOOT_SECONDS, self._seconds) - age, 0)

    def _connect(self, node: Node, seconds: float) -> Connection:
        with self._lock:
            if self._closed.is_set():
                raise SshError("called off", permanent=True)
            socket = self._sockets / str(len(self._connections))
            connection = Connection(self._cluster.login(node, socket), hold=self._hold)
            self._connections.append(connection)
        connection.probe(self._cluster.spec.prefix, min(seconds, PROBE_SECONDS))
        if connection.host.boot_id == self._old_boots.get(node.id):
            connection.close()
            raise SshError("it has not rebooted")
        return connection
