"""Tunnels to the head that outlast a change of its address, or of this machine's."""

from daskops.model.observer import Observer
from daskops.pipeline import status
from daskops.pipeline.cluster import Cluster
from daskops.ssh.connection import Connection
from daskops.ssh.login import Login
from daskops.ssh.tunnel import SshTunnel, Target, Tunnel


def to_head(cluster: Cluster, head: Connection, targets: list[Target]) -> Tunnel:
    if cluster.spec.local:
        return Tunnel([port for _, port in targets])

    def find_again() -> Login:
        found, connection = status.find_node(cluster.request, Observer(), None)
        return found.login(connection.login.node)

    return SshTunnel(cluster.login(head.login.node), cluster.spec.prefix, targets, find_again)


def to_scheduler(cluster: Cluster, head: Connection) -> Tunnel:
    """Its ports lead to the scheduler, and to the dashboard."""
    ports = cluster.spec.ports
    targets = [(head.host.address, ports.scheduler), ("127.0.0.1", ports.dashboard)]
    return to_head(cluster, head, targets)
