"""What each node runs, and asking before a change that restarts services which are in use."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from daskops.converge import content
from daskops.model.node import Node
from daskops.pipeline import services, variables
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.ssh.connection import Connection, SshError
from daskops.state import store

Settings = dict[str, Any]

# What provisioning applies to a node without a restart.
QUIET, QUIET_KEYS = "quiet", {"idle_timeout", "max_lifetime", "bootstrap", "roles"}


def settings(
    cluster: Cluster, node: Node, platform: str, locking: Locking, old: bool = False
) -> Settings:
    """Digests of what a node's services depend on. A service that it lacks has None."""
    spec = cluster.applied if old and cluster.applied else cluster.spec
    lock = locking.before.platforms[platform] if old and locking.before else locking.lock(platform)
    own_files = content.service_files()
    shared = [lock.id, locking.variables | spec.env, spec.dask, own_files, dict(spec.ports)]
    shared.append(cluster.head and cluster.head.id)
    worker = spec.group(node.group).model_dump(
        include={"nprocs", "nthreads", "options", "resources"}
    )
    head = node.role == "head"
    return {
        "platform": platform,
        QUIET: _digest([spec.model_dump(include=QUIET_KEYS), cluster.roles]),
        "scheduler": _digest(shared) if head else None,
        "jupyter": _digest(shared) if head and spec.head.jupyter else None,
        "worker": _digest([shared, worker]) if variables.worker_names(spec, node) else None,
    }


def remember(cluster: Cluster, locking: Locking, converged: Iterable[Connection]) -> None:
    """Note what each node now runs, which after a partial run is not what the spec says."""
    ids = {node.id for node in cluster.nodes}
    known = {i: each for i, each in (_remembered(cluster) or {}).items() if i in ids}
    now = {
        each.login.node.id: settings(cluster, each.login.node, each.host.platform, locking)
        for each in converged
    }
    cluster.folder.save(store.RUNNING, {"nodes": known | now})


def unprovisioned(cluster: Cluster, locking: Locking, head: Connection) -> list[Node]:
    running = _running(cluster, locking, head)
    return [node for node in cluster.nodes if node.id not in running]


def behind(cluster: Cluster, locking: Locking, head: Connection) -> list[Node]:
    """The nodes that were provisioned, and have since missed a change."""
    return list(_changes(cluster, locking, head))


def confirm(cluster: Cluster, locking: Locking, head: Connection, only: list[Node]) -> None:
    restarting = {
        service
        for node, changing in _changes(cluster, locking, head).items()
        if node.role == "head" or node in only or not only
        for service in changing
    } - {QUIET}
    if not restarting:
        return
    try:
        lost = services.losses(
            cluster.spec,
            head,
            dask=bool(restarting & {"scheduler", "worker"}),
            kernels="jupyter" in restarting,
        )
    except SshError as error:
        cluster.observer.confirm(
            f"This change restarts services, and what they hold is not known ({error}). Go on?"
        )
        return
    if lost:
        cluster.observer.confirm(f"This change restarts services, which loses {lost}. Go on?")


def _changes(cluster: Cluster, locking: Locking, head: Connection) -> dict[Node, list[str]]:
    """The services that provisioning would restart, on each node that has any."""
    running = _running(cluster, locking, head)
    changes = {}
    for node in cluster.nodes:
        if node.id in running and node.group in (None, *cluster.spec.workers):
            was = running[node.id]
            now = settings(cluster, node, was["platform"], locking)
            changes[node] = [
                service for service in now if was.get(service, "") not in (None, now[service])
            ]
    return {node: changing for node, changing in changes.items() if changing}


def _running(cluster: Cluster, locking: Locking, head: Connection) -> Mapping[str, Settings]:
    """For a cluster that was set up from another machine, what its record says."""
    if (known := _remembered(cluster)) is not None:
        # Another machine, with another release, may have been at work since.
        return known if head.host.service_files in ("", content.service_files()) else _stale(known)
    platform, before = head.host.platform, locking.before
    if cluster.applied is None or before is None or platform not in before.platforms:
        return {}
    assumed = {n.id: settings(cluster, n, platform, locking, old=True) for n in cluster.nodes}
    if head.host.service_files != content.service_files():
        assumed = _stale(assumed)
    cluster.folder.save(store.RUNNING, {"nodes": assumed})
    return assumed


def _stale(nodes: Mapping[str, Settings]) -> dict[str, Settings]:
    """As set up by a release whose services differ from this one's."""
    names = ("scheduler", "jupyter", "worker")
    return {i: each | {name: "" for name in names if each[name]} for i, each in nodes.items()}


def _remembered(cluster: Cluster) -> dict[str, Settings] | None:
    document = cluster.folder.load(store.RUNNING)
    return dict(document["nodes"]) if document else None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
