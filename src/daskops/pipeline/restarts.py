"""Asking before a change that restarts services which are in use."""

from daskops.model.report import count
from daskops.pipeline import services
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.spec.schema import Spec
from daskops.ssh.connection import Connection, SshError

RUNNING_ID = 'cat "$1/env/.daskops/id" 2>/dev/null; exit 0'


def confirm(cluster: Cluster, locking: Locking, head: Connection) -> None:
    old, new, before = cluster.applied, cluster.spec, locking.before
    if old is None or before is None or not head.host.cluster_id:
        return
    lock = locking.lock(head.host.platform)
    running = head.run(head.as_service(["sh", "-c", RUNNING_ID, "sh", head.host.node_dir]))
    everything = (
        running.decode() not in ("", lock.id)
        or before.variables | old.env != locking.locks.variables | new.env
        or old.dask != new.dask
    )
    workers = everything or _worker_settings(old, new)
    jupyter = everything or (old.head.jupyter and not new.head.jupyter)
    if not (workers or jupyter) or not running:
        return
    try:
        busy = services.ask_agent(head, "activity", services.jupyter(head), 60)
    except SshError as error:
        cluster.observer.confirm(
            f"This change restarts services, and what they hold is not known ({error}). Go on?"
        )
        return
    losses = [
        count(busy[key], noun)
        for key, noun, restarts in (
            ("tasks", "unfinished task", workers),
            ("results", "held result", workers),
            ("kernels", "live notebook kernel", jupyter),
        )
        if restarts and busy[key]
    ]
    if losses:
        lost = ", ".join(losses)
        cluster.observer.confirm(f"This change restarts services, which loses {lost}. Go on?")


def _worker_settings(old: Spec, new: Spec) -> bool:
    """Whether any running worker gets another command line, or the lone head stops working."""
    settings = {"nprocs", "nthreads", "options"}
    alone = len(old.instances or []) == 1 and len(new.instances or []) > 1
    return alone or any(
        old.group(name).model_dump(include=settings) != new.group(name).model_dump(include=settings)
        for name in old.workers
    )
