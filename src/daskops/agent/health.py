"""Proves that the cluster computes. Runs on the head, in its environment, and prints JSON.

The request names each node's workers. The script first waits for the services that are
`required`. If some are still missing it says which, and the caller decides whether to ask again.
"""

from __future__ import annotations

import asyncio
import ctypes
import json
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from distributed import Client

from daskops.agent.jupyter import jupyter_status

HEARD_SECONDS = 6  # longer than the time between a worker's heartbeats
LULL_SECONDS = 3  # services that are still arriving are waited for, up to `longest_wait`
SETTLE_SECONDS = 5  # a scheduler that dies as it starts has done so by now


def additions() -> list[str]:
    """Packages in this node's environment that daskops did not put there."""
    root = Path(sys.prefix)
    manifests = (json.loads(path.read_bytes()) for path in root.glob(".daskops/*.json"))
    known = {name for manifest in manifests for name in manifest["packages"]}
    wheels = {
        p.stem for p in root.glob("lib/python*/site-packages/*.dist-info") if p.name not in known
    }
    conda = {
        p.stem.rpartition("-")[0] for p in root.glob("conda-meta/*.json") if p.name not in known
    }
    return sorted("==".join(name.rsplit("-", 1)) for name in wheels | conda)


def on_device(data: str) -> tuple[int, str, str]:
    """Pass a number through this worker's GPU. Returns it, the GPU's id, and what went wrong."""
    device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    number, identity, size = ctypes.c_uint(), ctypes.create_string_buffer(16), ctypes.c_size_t
    try:
        cuda = ctypes.CDLL("libcuda.so.1")

        def call(name: str, *arguments: object) -> None:
            if code := getattr(cuda, name)(*arguments):
                text = ctypes.c_char_p()
                cuda.cuGetErrorString(code, ctypes.byref(text))
                raise OSError(f"{name}: {(text.value or b'').decode()} (CUDA error {code})")

        call("cuInit", 0)
        call("cuDeviceGet", ctypes.byref(device), 0)
        call("cuDeviceGetUuid", identity, device)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        call("cuCtxSetCurrent", context)
        try:
            call("cuMemAlloc_v2", ctypes.byref(memory), size(4))
        except OSError as error:
            if "(CUDA error 2)" not in str(error):
                raise
            return len(data), identity.raw.hex(), ""  # the user's own work has filled it
        call("cuMemsetD32_v2", memory, len(data), size(1))
        call("cuMemcpyDtoH_v2", ctypes.byref(number), memory, size(4))
        call("cuMemFree_v2", memory)
    except OSError as error:
        return len(data), "", str(error)
    wrong = "" if number.value == len(data) else "it gave back another number than it was given"
    return len(data), identity.raw.hex(), wrong


def on_processor(data: str) -> tuple[int, str, str]:
    return len(data), "", ""


def survey(dask_scheduler: Any) -> dict[str, Any]:
    workers = dask_scheduler.workers.values()
    return {
        "age": time.time() - dask_scheduler.time_started,
        "started": dask_scheduler.time_started,
        "workers": {str(each.name): each.address for each in workers},
        "unheard": {each.address: time.time() - each.last_seen for each in workers},
        "leaving": [each.address for each in workers if each.status.name == "closing_gracefully"],
    }


def busy_and_holding(address: str, key: str, dask_scheduler: Any) -> bool:
    worker = dask_scheduler.workers[address]
    holds = any(task.key == key for task in worker.has_what)
    return holds and len(worker.processing) > worker.nthreads


class Check:
    def __init__(self, client: Any, request: dict[str, Any]) -> None:
        self.client = client
        self.request = request
        self.workers: dict[str, list[str]] = {}  # each node's registered workers, by address
        self.devices: dict[str, tuple[str, str]] = {}  # by address: the GPU's id, and its fault

    async def missing(self) -> list[list[str]]:
        """The required [node, service] pairs that are not up."""
        self.found = found = await self.client.run_on_scheduler(survey)
        expected = self.request["workers"]
        self.workers = {
            node: [found["workers"][name] for name in names if name in found["workers"]]
            for node, names in expected.items()
        }
        return [
            [node, service]
            for node, service in self.request["required"]
            if (service == "worker" and len(self.workers[node]) < len(expected[node]))
            or (service == "jupyter" and not jupyter_status(self.request["jupyter"]))
        ]

    async def wait(self, began: float) -> list[list[str]]:
        """What is still missing in the end. Asking again would cost a look at each of them."""
        deadline, latest = began + self.request["wait"], began + self.request["longest_wait"]
        before = 0
        while (missing := await self.missing()) and time.monotonic() < deadline:
            if len(missing) < before:
                deadline = max(deadline, min(time.monotonic() + LULL_SECONDS, latest))
            before = len(missing)
            await asyncio.sleep(0.1)
        return missing

    def tried(self) -> list[str]:
        """The nodes that must compute: those that were visited, and two others as partners."""
        present = [node for node, addresses in self.workers.items() if addresses]
        unvisited = set(self.request["unvisited"])
        lent = sorted(
            (node for node in present if node in unvisited),
            key=lambda node: self.found["unheard"][self.workers[node][0]],
        )
        return [node for node in present if node not in unvisited or node in lent[:2]]

    async def frozen(self) -> list[str]:
        """The names of the registered workers that do not answer."""
        tried = {address for node in self.tried() for address in self.workers[node]}

        async def answers(address: str) -> bool:
            if address not in tried and self.found["unheard"][address] < HEARD_SECONDS:
                return address not in self.found["leaving"]
            patience = max(self.request["patience"] - self.found["unheard"][address], 2)
            try:
                await asyncio.wait_for(self.client.run(int, workers=[address]), patience)
            except (OSError, asyncio.TimeoutError):
                return False
            return address not in self.found["leaving"]

        workers = self.found["workers"]
        verdicts = await asyncio.gather(*map(answers, workers.values()))
        return [name for name, answered in zip(workers, verdicts) if not answered]

    async def problems(self, frozen: list[str]) -> dict[str, str]:
        """Have every worker run a task on data from the next node round."""
        stuck = {n for n, names in self.request["workers"].items() if set(names) & set(frozen)}
        ring = [(node, self.workers[node]) for node in self.tried() if node not in stuck]
        node_of = {address: node for node, addresses in ring for address in addresses}
        pairs = [
            (sources[number % len(sources)], target)
            for (_, targets), (_, sources) in zip(ring, ring[1:] + ring[:1])
            for number, target in enumerate(targets)
        ]
        passed = dict(zip(pairs, await asyncio.gather(*(self.transfer(*p) for p in pairs))))
        good = [address for pair in pairs if passed[pair] for address in pair]

        async def at_fault(address: str, sending: bool) -> bool:
            """A failed transfer has two ends. Try each against one that has just worked."""
            for other in good:
                if node_of[other] != node_of[address]:
                    pair = (address, other) if sending else (other, address)
                    return not await self.transfer(*pair)
            return True

        ends = [(pair[i], i == 0) for pair in pairs if not passed[pair] for i in (0, 1)]
        verdicts = await asyncio.gather(*(at_fault(*end) for end in ends))
        return dict.fromkeys(stuck, "a worker is registered, and does not answer") | {
            node_of[address]: "other nodes cannot fetch data from its workers"
            if sending
            else "its workers registered, but did not run a task on data from another node"
            for (address, sending), guilty in zip(ends, verdicts)
            if guilty
        }

    def gpu_problems(self) -> dict[str, str]:
        found = {}
        for node in self.request["gpu"]:
            seen = [self.devices[a] for a in self.workers.get(node, ()) if a in self.devices]
            if faults := [fault for _, fault in seen if fault]:
                found[node] = f"a worker cannot use its GPU: {faults[0]}"
            elif len(set(seen)) < len(seen):
                found[node] = "two of its workers use the same GPU. Is CUDA_VISIBLE_DEVICES set?"
        return found

    async def transfer(self, source: str, target: str) -> bool:
        try:
            return await asyncio.wait_for(self._transfer(source, target), self.request["patience"])
        except Exception:  # whatever went wrong, these two did not compute
            return False

    async def _transfer(self, source: str, target: str) -> bool:
        key = f"daskops-health-{uuid.uuid4().hex}"
        data = await self.client.scatter({key: key}, workers=[source], direct=False)
        gpu = any(target in self.workers.get(node, ()) for node in self.request["gpu"])
        task = self.client.submit(
            on_device if gpu else on_processor,
            data[key],
            key=f"{key}-task",
            workers=[target],
            priority=1_000_000,
        )
        result = asyncio.ensure_future(task)
        try:
            while not (await asyncio.wait([result], timeout=1))[0]:
                # A worker whose threads are all running the user's tasks is computing.
                if await self.client.run_on_scheduler(busy_and_holding, target, key):
                    return True
            length, device, fault = result.result()
            self.devices[target] = (device, fault)
            return bool(length == len(key))
        finally:
            result.cancel()

    async def hand_installed(self, addresses: list[str]) -> list[str]:
        asked = self.client.run(additions, workers=addresses[:1])
        try:
            return list((await asyncio.wait_for(asked, self.request["patience"]))[addresses[0]])
        except (OSError, asyncio.TimeoutError):
            return []


async def inspect(request: dict[str, Any]) -> dict[str, Any]:
    began = time.monotonic()
    try:
        client = await Client(asynchronous=True, timeout=max(request["wait"], 3))
    except OSError:
        return {"missing": [[request["head"], "scheduler"]], "registered": []}
    check = Check(client, request)
    missing = await check.wait(began)
    answer: dict[str, Any] = {"missing": missing, "registered": list(check.found["workers"])}
    if not missing:
        settled = asyncio.ensure_future(asyncio.sleep(SETTLE_SECONDS - check.found["age"]))
        answer["frozen"] = frozen = await check.frozen()
        answer["problems"] = problems = await check.problems(frozen) | check.gpu_problems()
        inspected = {node for node, _ in request["required"]} - problems.keys()
        good = {n: w for n, w in check.workers.items() if w and n in inspected}
        found = await asyncio.gather(*map(check.hand_installed, good.values()))
        answer["hand_installed"] = {**dict(zip(good, found)), request["head"]: additions()}
        await settled
        if (await client.run_on_scheduler(survey))["started"] != check.found["started"]:
            answer = {"missing": [[request["head"], "scheduler"]], "registered": []}
    await client.close()
    return answer


if __name__ == "__main__":
    print(json.dumps(asyncio.run(inspect(json.loads(sys.argv[1])))))
