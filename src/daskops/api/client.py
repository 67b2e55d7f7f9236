"""`daskops.connect()`."""

import warnings
import weakref
from os import PathLike
from pathlib import Path
from typing import Any

import distributed
from distributed.versions import VersionMismatchWarning

from daskops.environment.client import Client
from daskops.model.errors import DaskopsError
from daskops.model.observer import Observer
from daskops.pipeline import record, reporting, status, tunnels
from daskops.pipeline.cluster import Cluster
from daskops.spec import load
from daskops.ssh.connection import Connection
from daskops.ssh.tunnel import Tunnel
from daskops.state import store

File = str | PathLike[str]


class TunnelledClient(distributed.Client):
    """A client whose SSH tunnel closes when it does."""

    def __init__(self, tunnel: Tunnel, **options: Any) -> None:
        self._dashboard_port = tunnel.ports[1]
        self._close_tunnel = weakref.finalize(self, tunnel.close)
        # At exit Dask closes its clients through the tunnel, which ends with this process anyway.
        self._close_tunnel.atexit = False
        super().__init__(f"tls://127.0.0.1:{tunnel.ports[0]}", **options)  # type: ignore[no-untyped-call]

    @property
    def dashboard_link(self) -> str:
        return f"http://127.0.0.1:{self._dashboard_port}/status"

    async def _close(self, fast: bool = False) -> None:
        try:
            await super()._close(fast=fast)
        finally:
            self._close_tunnel()


def request_for(
    name: str | None, file: File | None, region: str | None, owner: str | None, key: File | None
) -> load.Request:
    ssh = key and {"key": load.absolute(str(key), Path.cwd())}
    given = {"name": name, "region": region, "owner": owner, "ssh": ssh}
    flags = {setting: value for setting, value in given.items() if value}
    request = load.request(Path(file) if file else None, flags)
    if name and not file and request.file and request.file.data.get("name") != name:
        return load.Request(request.path, None, flags)  # that file is another cluster's
    return request


def find(request: load.Request) -> tuple[Cluster, Connection]:
    return status.find_node(request, Observer(), None)


def attach(
    cluster: Cluster, head: Connection, depth: int = 3
) -> tuple[Tunnel, distributed.Security]:
    """A tunnel to a running cluster's scheduler, and the certificates to use it with."""
    record.require(cluster)
    if differences := reporting.mismatch(cluster, Client.this_interpreter()):
        warnings.warn(differences, VersionMismatchWarning, stacklevel=depth)
    security = distributed.Security(
        require_encryption=True,
        tls_ca_file=str(cluster.folder.path(store.CA)),
        tls_client_cert=str(cluster.folder.path(store.CERTIFICATE)),
        tls_client_key=str(cluster.folder.path(store.TLS_KEY)),
    )
    return tunnels.to_scheduler(cluster, head), security


def connect(
    name: str | None = None,
    *,
    file: File | None = None,
    region: str | None = None,
    owner: str | None = None,
    key: File | None = None,
    **client_options: Any,
) -> distributed.Client:
    """A `distributed.Client` of a running cluster, through an SSH tunnel.

    With no arguments, the cluster is that of ./cluster.yaml. Other keywords go to the client.
    Closing the client closes the tunnel, and leaves the cluster running.
    """
    cluster, head = find(request_for(name, file, region, owner, key))
    tunnel, security = attach(cluster, head)
    # Only the head is tunnelled, so data must go through the scheduler.
    options = {"direct_to_workers": False, "security": security, **client_options}
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return TunnelledClient(tunnel, **options)
    except BaseException as error:
        tunnel.close()
        if not isinstance(error, OSError):
            raise
        raise DaskopsError(
            f"The scheduler of {cluster.name} does not answer ({error}). "
            f"`daskops status --name {cluster.name}` says why."
        ) from error
