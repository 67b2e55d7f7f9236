"""The blocking half of EC2Cluster: the pipeline's commands, and what is owned."""

import atexit
import contextlib
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from daskops.environment.client import Client
from daskops.model.errors import DaskopsError, NoSuchCluster
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.model.report import ClusterError, Report, Status
from daskops.pipeline import destroy, resize, up
from daskops.pipeline.operation import Call
from daskops.spec.load import Request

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

    def track(self, cluster: str, nodes: Sequence[Node]) -> None:
        self.nodes = nodes

    def launched(self, nodes: Sequence[Node]) -> None:
        self._launched |= {node.id for node in nodes}

    def confirm(self, question: str) -> None:
        logger.info(question)

    def create(self) -> Report:
        def claim(cluster_id: str) -> None:
            self._created = cluster_id

        with self._turn:
            report = up.create(self._call(), claim)
        # From here on the applied spec holds, as it does for the command line.
        named = {key: self.request.flags.get(key) for key in ("name", "region", "owner")}
        self.request = Request(self.request.path, None, {k: v for k, v in named.items() if v})
        return self._checked(report)

    def scale(self, count: int, group: str | None) -> Report:
        with self._turn:
            if self._ending:
                raise DaskopsError("The cluster is closed.")
            return self._checked(resize.scale(self._call(), group, {"count": count}))

    def end(self) -> None:
        """Destroy what this made, if it is meant to. If that fails, it can be called again."""
        self._ending = self.shutdown_on_close
        with self._turn if self.shutdown_on_close else contextlib.nullcontext():
            with contextlib.suppress(NoSuchCluster):
                if self.shutdown_on_close and self._created:
                    self._checked(destroy.destroy(self.request, self, self._created))
                elif self.shutdown_on_close and (ours := self._own_nodes()):
                    report = resize.remove(self._call(), ours, force=True)
                    if any(
                        r.instance_id in ours and r.status is not Status.REMOVED
                        for r in report.rows
                    ):
                        raise ClusterError(report)
            self._created, self._launched = None, set()
        atexit.unregister(self._at_exit)

    def _own_nodes(self) -> list[str]:
        return [node.id for node in self.nodes if node.id in self._launched]

    def _call(self) -> Call:
        return Call(self.request, self, Client.this_interpreter(), self.seconds)

    def _checked(self, report: Report) -> Report:
        if report.problem:
            raise ClusterError(report)
        for note in report.notes:
            self.tell(note)
        return report

    def _at_exit(self) -> None:
        if os.getpid() == self._process:  # and not a child that was forked from it
            self.end()
