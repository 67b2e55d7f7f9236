"""Takes nodes out of the cluster without losing their data. Prints JSON.

Runs in the cluster's environment: on the head for a command, and on a spot node that has had its
notice. With no `nodes` in the request it only says what each node is doing.
"""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
import time
from typing import Any

from distributed import Client
from distributed.core import Status

SILENT_SECONDS = 10  # without a heartbeat
STALLED_SECONDS = 30  # without any data moving
SLOW_TRANSFER = 20e6  # bytes a second
STIMULUS = "daskops-retire"


def node_of(worker: Any) -> str:
    """Workers are named after their instance, with a number if it has several."""
    return "-".join(str(worker.name).split("-")[:2])


def survey(dask_scheduler: Any) -> dict[str, dict[str, int]]:
    nodes: dict[str, dict[str, int]] = {}
    for worker in dask_scheduler.workers.values():
        node = nodes.setdefault(node_of(worker), {"workers": 0, "tasks": 0, "bytes": 0})
        node["workers"] += not silent(worker)
        node["tasks"] += len(worker.processing)
        node["bytes"] += worker.nbytes
    return nodes


def silent(worker: Any) -> bool:
    return bool(time.time() - worker.last_seen > SILENT_SECONDS)


def at_stake(scheduler: Any, nodes: list[str]) -> set[Any]:
    """The results that these nodes hold, and no worker that is staying.

    What a silent worker holds cannot be moved, so it counts only if it cannot be computed again.
    """
    workers = scheduler.workers.values()
    ours = {each for each in workers if node_of(each) in nodes}
    leaving = ours | {each for each in workers if each.status == Status.closing_gracefully}
    return {
        task
        for worker in ours
        for task in worker.has_what
        if (task.who_has <= leaving or task in worker.actors)
        and "daskops-health" not in str(task.key)
        and not (all(map(silent, task.who_has)) and recomputable(task))
    }


def recomputable(task: Any) -> bool:
    return task.run_spec is not None and not task.has_lost_dependencies and not task.actor


def obstacle(scheduler: Any, nodes: list[str], tasks: set[Any], still_for: float) -> str:
    """Why these results cannot move. Empty if they still may."""
    staying = [each for each in scheduler.workers.values() if node_of(each) not in nodes]
    if not staying:
        return "no other worker is there to take the data"
    if still_for < STALLED_SECONDS:
        return ""
    if all(all(map(silent, task.who_has)) for task in tasks):
        return "the worker that holds the data does not answer"
    if not any(each.status == Status.running for each in staying):
        return "the other workers have no memory to spare"
    # A result counts as moved only when all of it has.
    if still_for < STALLED_SECONDS + max(task.get_nbytes() for task in tasks) / SLOW_TRANSFER:
        return ""
    return f"no data has moved for {still_for:.0f} s"


def copy_from_beside_actors(scheduler: Any, nodes: list[str], tasks: set[Any]) -> None:
    """Dask moves nothing off a worker that has an actor."""
    keys = [task.key for task in tasks if any(holder.actors for holder in task.who_has)]
    takers = sorted(each.address for each in scheduler.running if node_of(each) not in nodes)
    for number, address in enumerate(takers):
        if share := [key for key in keys if hash(key) % len(takers) == number]:
            scheduler.request_acquire_replicas(address, share, stimulus_id=STIMULUS)


async def drain(request: dict[str, Any], dask_scheduler: Any) -> Any:
    """Retire the nodes' workers in one call, and wait until nothing is theirs alone."""
    scheduler, nodes, force = dask_scheduler, request["nodes"], request["force"]
    leaving = {a: w for a, w in scheduler.workers.items() if node_of(w) in nodes}
    before = {address: worker.status for address, worker in leaving.items()}
    deadline = time.monotonic() + request["seconds"]
    moved_at, fewest, why = time.monotonic(), None, ""
    retiring, asked_at = None, 0.0
    while tasks := at_stake(scheduler, nodes):
        now, movable = time.monotonic(), {task for task in tasks if not task.actor}
        if len(tasks) != fewest:
            moved_at, fewest = now, len(tasks)
        if movable != tasks and not (movable and (force or request.get("doomed"))):
            why = "an actor cannot move"
        else:
            why = obstacle(scheduler, nodes, movable, now - moved_at)
        why = why or (f"it has not moved in {request['seconds']:.0f} s" if now > deadline else "")
        if why:
            break
        # Tasks that were running finish, and leave results that the first call did not see.
        if retiring is None or (retiring.done() and now - asked_at > 1):
            asked_at = now
            copy_from_beside_actors(scheduler, nodes, movable)
            retiring = asyncio.ensure_future(
                scheduler.retire_workers(list(leaving), close_workers=False, remove=False)
            )
        await asyncio.sleep(0.05 + len(tasks) / 20000)
    if retiring:
        retiring.cancel()
    going = not why or force
    # A policy that outlived its call would go on taking data off a worker that stays.
    policies: set[Any] = getattr(scheduler.extensions.get("amm"), "policies", set())
    policies -= {each for each in policies if getattr(each, "address", None) in leaving}
    for address in leaving.keys() & scheduler.workers.keys():
        status = Status.closing_gracefully if going else before[address]
        scheduler.handle_worker_status_change(status, address, STIMULUS)
        change = {"op": "worker-status-change", "status": status.name, "stimulus_id": STIMULUS}
        scheduler.worker_send(address, change)
    answering = {node_of(w): address for address, w in leaving.items() if not silent(w)}
    return {
        "retired": going,
        "why": why,
        "results": len(tasks),
        "bytes": sum(task.get_nbytes() for task in tasks),
        "answering": list(answering.values()),
    }


def stop_workers() -> None:
    """Runs in one worker of each node. Left alone, supervisor would bring them all back."""
    subprocess.Popen(["supervisorctl", "stop", "worker:*"], start_new_session=True)


async def forget(nodes: list[str], dask_scheduler: Any) -> None:
    """As an expected departure, which does not count against the tasks that were running."""
    for address in [a for a, each in dask_scheduler.workers.items() if node_of(each) in nodes]:
        await dask_scheduler.remove_worker(address, expected=True, stimulus_id=STIMULUS)


async def main(request: dict[str, Any]) -> dict[str, Any]:
    try:
        client = await Client(asynchronous=True, timeout=10)
    except OSError as error:
        # Workers exit when their scheduler does, so with none running they hold nothing.
        gone = isinstance(getattr(error.__cause__, "__cause__", None), ConnectionRefusedError)
        return {"nodes": {}, "retired": gone, "why": "the scheduler does not answer", "results": 0}
    answer = {"nodes": await client.run_on_scheduler(survey)}
    if nodes := request.get("nodes"):
        answer |= await client.run_on_scheduler(drain, request)
        if answer["retired"]:
            if answer["answering"]:
                told = client.run(stop_workers, workers=answer["answering"], on_error="ignore")
                await asyncio.wait([asyncio.ensure_future(told)], timeout=3)
            await client.run_on_scheduler(forget, nodes)
    await client.close()
    return answer


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(json.loads(sys.argv[1])))))
