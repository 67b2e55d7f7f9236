"""Commands from different machines take turns on a cluster, by a lock on its head."""

import contextlib
from collections.abc import Iterator

from daskops.model.errors import DaskopsError, NoSuchCluster
from daskops.model.node import Node
from daskops.pipeline import services
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.reach import Reach
from daskops.ssh.connection import Connection, SshError
from daskops.state.store import LOCK_SECONDS

REACH_SECONDS, GRACE_SECONDS = 10, 3


def take(cluster: Cluster, reach: Reach, node: Node) -> Connection:
    """The head, once it is this command's turn. That lasts as long as the connection."""
    head = reach.to(node)
    if not head.open:  # the turn has gone with it
        reach.forget([node])
        head = reach.to(node)
    if head.has_turn:
        return head

    def on_wait() -> None:
        cluster.observer.say(
            f"Waiting for a daskops command from another machine on {cluster.name}"
        )
        reach.forget(each for each in cluster.nodes if each.id != node.id)  # it may change them

    holder = [head.host.python, "-ISc", services.agent_script("turn").decode(), cluster.name]
    try:
        ours = head.take_turn(holder, on_wait, LOCK_SECONDS)
    except SshError as error:
        cluster.refresh()
        if not cluster.nodes:
            raise NoSuchCluster(f"{cluster.name} has been destroyed meanwhile.") from None
        raise reach.give_up(node, str(error)) from None
    cluster.refresh()
    if not ours:
        raise DaskopsError(f"A command from another machine still holds {cluster.name}.")
    return head


@contextlib.contextmanager
def if_possible(cluster: Cluster) -> Iterator[Reach]:
    """For a command that ends the bill, which no trouble with the head may prevent."""
    with Reach(cluster, REACH_SECONDS, GRACE_SECONDS) as reach:
        if (node := cluster.head) and node.state == "running":
            with contextlib.suppress(DaskopsError, OSError):
                cluster.check_keys()
                cluster.admit_caller()
                take(cluster, reach, node)
        yield reach
