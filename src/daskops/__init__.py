"""Dask clusters on EC2, or on machines you already have."""

import importlib
from typing import TYPE_CHECKING, Any

from daskops.model.errors import DaskopsError, InputError, NoSuchCluster
from daskops.model.report import ClusterError

if TYPE_CHECKING:
    from daskops.api.client import connect
    from daskops.api.manager import EC2Cluster
    from daskops.converge.content import ansible_root

__all__ = [
    "ClusterError",
    "DaskopsError",
    "EC2Cluster",
    "InputError",
    "NoSuchCluster",
    "ansible_root",
    "connect",
]

# Imported on first use, so that the command line does not wait for Dask.
_LAZY = {
    "EC2Cluster": "daskops.api.manager",
    "connect": "daskops.api.client",
    "ansible_root": "daskops.converge.content",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'daskops' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
