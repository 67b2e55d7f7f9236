"""Commands from different machines take turns on a cluster, by a lock on its head."""

import contextlib
from collections.abc import Iterator

from daskops.model.errors import DaskopsError
from daskops.pipeline import services
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.reach import Reach
from daskops.ssh.connection import Connection, SshError
from daskops.state.store import LOCK_SECONDS

REACH_SECONDS, GRACE_SECONDS = 10, 3


class NotOurTurn(DaskopsError):
    """Another machine's command has not ended."""


def take(cluster: Cluster, head: Connection) -> None:
    """Wait for the turn, and learn what was done before it. It lasts as long as the connection."""
    if head.has_turn:
        return
    holder = [head.host.python, "-ISc", services.agent_script("turn").decode(), cluster.name]
    waiting = f"Waiting for a daskops command from another machine on {cluster.name}"
    try:
        if not head.take_turn(holder, lambda: cluster.observer.say(waiting), LOCK_SECONDS):
            raise NotOurTurn(f"A command from another machine still holds {cluster.name}.")
    except SshError:  # as when that command has stopped or destroyed the head
        cluster.refresh()
        raise
    cluster.refresh()


@contextlib.contextmanager
def if_possible(cluster: Cluster) -> Iterator[Reach]:
    """For a command that ends the bill, which no trouble with the head may prevent."""
    with Reach(cluster, REACH_SECONDS, GRACE_SECONDS) as reach:
        if cluster.head and cluster.head.state == "running":
            with contextlib.suppress(DaskopsError):
                cluster.check_keys()
                cluster.admit_caller()
                take(cluster, reach.to(cluster.head))
        yield reach
