"""The blocking half of EC2Cluster: the pipeline's commands, and what is owned."""

import atexit
import contextlib
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from daskops.environment.client import Client
from daskops.model.errors import DaskopsError, NoSuchCluster
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.model.report import ClusterError, Report
from daskops.pipeline import destroy, resize, up
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.locate import locate
from daskops.pipeline.operation import Call
from daskops.spec.load import Request
from daskops.spec.schema import Spec
from daskops.ssh.connection import Connection
from daskops.state.store import Place

logger = logging.getLogger("daskops")


@dataclass(eq=False)
class Handle(Observer):
    """It agrees to every question: the call that led to it was the consent. It never forces."""

    request: Request
    seconds: float
    shutdown_on_close: bool
    tell: Callable[[str], None]
    verbose: bool = False
    nodes: Sequence[Node] = ()
    spec: Spec = field(default_factory=Spec)
    _place: Place | None = None
    _created: str | None = None  # the id of the cluster, if this made it
    _launched: set[str] = field(default_factory=set)
    _turn: threading.Lock = field(default_factory=threading.Lock)
    _ending: bool = False

    def __post_init__(self) -> None:
        self._process = os.getpid()
        atexit.register(self._at_exit)

    def say(self, message: str) -> None:
        self.tell(message)

    def step(self, node: str, doing: str) -> None:
        (self.tell if self.verbose else logger.debug)(f"{node}: {doing}")
        if self._ending and doing.startswith("role "):
            raise DaskopsError("The cluster is being closed.")

    def track(self, cluster: str, nodes: Sequence[Node], in_doubt: int = 0) -> None:
        self.nodes = nodes

    def launched(self, nodes: Sequence[Node]) -> None:
        self._launched |= {node.id for node in nodes}

    def confirm(self, question: str) -> None:
        logger.info(question)

    def create(self, check: Callable[[Cluster], None]) -> tuple[Cluster, Connection]:
        """`check` may refuse the cluster before anything is launched."""

        def claim(cluster: Cluster) -> None:
            self._created = cluster.id
            self.pin(cluster)
            check(cluster)

        with self._turn:
            self._require_open()
            report, cluster, head = up.create(self._call(), claim)
        self._checked(report)
        assert head
        cluster.request = self.request
        return cluster, head

    def pin(self, cluster: Cluster) -> None:
        """From here on, mean this cluster whatever becomes of AWS's variables and of the file."""
        place = self._place = cluster.folder.place
        self.spec, self.nodes = cluster.spec, cluster.nodes
        if cluster.fleet:
            named = {"name": place.name, "region": place.region, "owner": place.owner}
            access = {"local": False, "ssh": cluster.raw.get("ssh", {})}
            self.request = Request(self.request.path, None, named | access)

    def refresh(self) -> None:
        """Learn of what other commands, and EC2, have done."""
        with self._turn, opened(self.request, self) as cluster:
            self.spec = cluster.spec

    def scale(self, count: int, group: str | None) -> Report:
        with self._turn:
            self._require_open()
            return self._checked(resize.scale(self._call(), group, {"count": count}))

    def end(self) -> None:
        """Destroy what this made, if it is meant to. If that fails, it can be called again."""
        self._ending = self.shutdown_on_close
        if self.shutdown_on_close:
            with self._turn, contextlib.suppress(NoSuchCluster):
                self._undo()
        self._created, self._launched = None, set()
        atexit.unregister(self._at_exit)

    def _undo(self) -> None:
        if not (self._created or self._own_nodes()):
            return
        if (place := self._place) and locate(self.request)[0].place != place:
            raise DaskopsError(
                f"The AWS credentials are no longer those of account {place.account}."
            )
        if self._created:
            self._checked(destroy.destroy(self.request, self, self._created))
            return
        # As Python exits it refuses thread pools, which only the steps after the termination use.
        with contextlib.suppress(RuntimeError):
            resize.remove(self._call(), self._own_nodes(), force=True)
        if left := self._own_nodes():
            raise DaskopsError(f"Could not terminate {', '.join(left)}.")

    def _require_open(self) -> None:
        if self._ending:
            raise DaskopsError("The cluster is closed.")

    def _own_nodes(self) -> list[str]:
        return [node.id for node in self.nodes if node.id in self._launched]

    @cached_property
    def _client(self) -> Client:
        return Client.this_interpreter()

    def _call(self) -> Call:
        return Call(self.request, self, self._client, self.seconds)

    def _checked(self, report: Report) -> Report:
        if report.problem:
            raise ClusterError(report)
        for note in report.notes:
            self.tell(note)
        return report

    def _at_exit(self) -> None:
        if os.getpid() == self._process:  # and not a child that was forked from it
            self.end()
