"""Asking before a change that restarts services which are in use."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from daskops.model.node import Node
from daskops.model.report import count
from daskops.pipeline import services, variables
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.spec.schema import Spec
from daskops.ssh.connection import Connection, SshError
from daskops.state import store

Settings = dict[str, Any]


def settings(
    spec: Spec, node: Node, platform: str, locking: Locking, old: bool = False
) -> Settings:
    """Digests of what a node's services depend on. A service that it lacks has None."""
    lock = locking.before.platforms[platform] if old and locking.before else locking.lock(platform)
    shared = [lock.id, locking.variables | spec.env, spec.dask]
    worker = spec.group(node.group).model_dump(include={"nprocs", "nthreads", "options"})
    head = node.role == "head"
    return {
        "platform": platform,
        "scheduler": _digest(shared) if head else None,
        "jupyter": _digest(shared) if head and spec.head.jupyter else None,
        "worker": _digest([shared, worker]) if variables.worker_names(spec, node) else None,
    }


def remember(cluster: Cluster, locking: Locking, converged: Iterable[Connection]) -> None:
    """Note what each node now runs, which after a partial run is not what the spec says."""
    now = {
        each.login.node.id: settings(cluster.spec, each.login.node, each.host.platform, locking)
        for each in converged
    }
    cluster.folder.save(store.RUNNING, {"nodes": (_remembered(cluster) or {}) | now})


def confirm(cluster: Cluster, locking: Locking, head: Connection, only: list[Node]) -> None:
    running = _running(cluster, locking, head)
    restarting = {
        service
        for node in cluster.nodes
        if node.id in running and (node.role == "head" or node in only or not only)
        for service, now in settings(
            cluster.spec, node, running[node.id]["platform"], locking
        ).items()
        if running[node.id][service] not in (None, now)
    }
    if not restarting:
        return
    try:
        busy = services.ask_agent(head, "activity", services.jupyter(head), 60)
    except SshError as error:
        cluster.observer.confirm(
            f"This change restarts services, and what they hold is not known ({error}). Go on?"
        )
        return
    dask = bool(restarting & {"scheduler", "worker"})
    losses = [
        count(busy[key], noun)
        for key, noun, affected in (
            ("tasks", "unfinished task", dask),
            ("results", "held result", dask),
            ("kernels", "live notebook kernel", "jupyter" in restarting),
        )
        if affected and busy[key]
    ]
    if losses:
        lost = ", ".join(losses)
        cluster.observer.confirm(f"This change restarts services, which loses {lost}. Go on?")


def _running(cluster: Cluster, locking: Locking, head: Connection) -> Mapping[str, Settings]:
    """For a cluster that was set up from another machine, what its record says."""
    if (known := _remembered(cluster)) is not None:
        return known
    platform, old, before = head.host.platform, cluster.applied, locking.before
    if old is None or before is None or platform not in before.platforms:
        return {}
    assumed = {node.id: settings(old, node, platform, locking, old=True) for node in cluster.nodes}
    cluster.folder.save(store.RUNNING, {"nodes": assumed})
    return assumed


def _remembered(cluster: Cluster) -> dict[str, Settings] | None:
    document = cluster.folder.load(store.RUNNING)
    return dict(document["nodes"]) if document else None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
