"""From `worker_class` and `worker_options` to a worker group's settings."""

import difflib
from collections.abc import Mapping
from typing import Any

from distributed.cli import dask_worker

from daskops.model.errors import InputError, did_you_mean
from daskops.model.node import DEFAULT_GROUP
from daskops.pipeline import gpus
from daskops.pipeline.cluster import Cluster

CUDA_CLASSES = ("dask_cuda.CUDAWorker", "dask_cuda.cuda_worker.CUDAWorker")
NANNIES = ("distributed.Nanny", "dask.distributed.Nanny", "distributed.nanny.Nanny")
PLAIN = ("distributed.Worker", "dask.distributed.Worker", "distributed.worker.Worker")
GROUP_KEYS = {"nthreads": "nthreads", "nworkers": "nprocs", "nprocs": "nprocs"}
FLAGS = {"rmm-allocator-external-lib-list": "set-rmm-allocator-for-libs"}
CPU = {opt[2:] for each in dask_worker.main.params for opt in each.opts if opt.startswith("--")}
# dask-cuda need not be installed here, so this is what `dask cuda worker` adds, as of 26.10.
CUDA = {
    "cudf-spill-stats",
    "device-memory-limit",
    "enable-cudf-spill",
    "enable-infiniband",
    "enable-nvlink",
    "enable-rdmacm",
    "enable-tcp-over-ucx",
    "multiprocessing-method",
    "pre-import",
    "rmm-async",
    "rmm-log-directory",
    "rmm-managed-memory",
    "rmm-maximum-pool-size",
    "rmm-pool-size",
    "rmm-release-threshold",
    "rmm-track-allocations",
    "set-rmm-allocator-for-libs",
}
LACKED_BY_CUDA = {
    "lifetime",
    "lifetime-restart",
    "lifetime-stagger",
    "nanny",
    "nanny-port",
    "nworkers",
    "preload-nanny",
    "scheduler-sni",
    "version",
}


def group(worker_class: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The group's keys, and Dask's configuration for what has no flag."""
    named = {name.lstrip("-").replace("_", "-"): v for name, v in given.items() if v is not None}
    named = {FLAGS.get(name, name): value for name, value in named.items()}
    settings = {GROUP_KEYS[name]: named.pop(name) for name in named.keys() & GROUP_KEYS}
    if isinstance(named.get("resources"), Mapping):
        settings["resources"] = dict(named.pop("resources"))
    config = {}
    if isinstance(named.get("preload"), list | tuple):
        config["distributed.worker.preload"] = list(named.pop("preload"))
    if (name := class_name(worker_class)) and name not in CUDA_CLASSES:
        settings["gpus"] = 0
        named |= (
            {"nanny": False} if name in PLAIN else {} if name in NANNIES else {"worker-class": name}
        )
    if named:
        settings["options"] = {name: _text(value) for name, value in named.items()}
    return settings, config


def class_name(worker_class: Any) -> str | None:
    if isinstance(worker_class, type):
        return f"{worker_class.__module__}.{worker_class.__qualname__}"
    return str(worker_class) if worker_class else None


def check(worker_class: Any, cluster: Cluster) -> None:
    """Name a class or an option that the default group's workers would exit on."""
    group = cluster.spec.group(DEFAULT_GROUP)
    options, cuda_class = group.options, class_name(worker_class) in CUDA_CLASSES
    if not (options or cuda_class):
        return
    gpu = group.gpus != 0 and group.type[0] in gpus.gpu_types(cluster)
    if cuda_class and not gpu:
        advice = "Pass worker_instance_type='g6.xlarge'."
        raise InputError(f"worker_class: {group.type[0]} has no GPU. {advice}")
    valid = (CPU - LACKED_BY_CUDA) | CUDA if gpu else CPU
    for name in sorted(options.keys() - valid):
        if name in CUDA:
            raise InputError(
                f"worker_options: {name} is dask-cuda's, and these workers have no GPU."
            )
        # One that is like no other may be from a newer dask-cuda, and the worker will tell.
        if not gpu or name in CPU or difflib.get_close_matches(name, valid, cutoff=0.8):
            kind = "GPU" if gpu else "CPU"
            hint = did_you_mean(name, valid | set(GROUP_KEYS))
            raise InputError(f"worker_options: {kind} workers have no option {name}. {hint}")


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
