"""Local ports that lead to services on the head."""

import contextlib
import socket
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from daskops.model.errors import DaskopsError
from daskops.ssh.connection import Connection
from daskops.ssh.login import Login

Target = tuple[str, int]
MAX_PAUSE = 15


class Tunnel:
    """Loopback ports at which services answer. For those of this machine, that takes nothing."""

    def __init__(self, ports: list[int]) -> None:
        self.ports = ports

    def close(self) -> None:
        pass


class SshTunnel(Tunnel):
    """Forwards loopback ports, and comes back on the same ports after a dropped connection."""

    def __init__(
        self, login: Login, prefix: str | None, targets: list[Target], find: Callable[[], Login]
    ) -> None:
        """`find` is asked for the way in when the old one has stopped working."""
        self._login, self._prefix, self._find = login, prefix, find
        super().__init__(free_ports(len(targets)))
        self._forwards = [
            f"127.0.0.1:{local}:[{host}]:{port}"
            for local, (host, port) in zip(self.ports, targets, strict=True)
        ]
        self._closed = threading.Event()
        self._connect()
        threading.Thread(target=self._keep_open, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._connection.close()

    def _connect(self) -> None:
        with tempfile.TemporaryDirectory(prefix="daskops-", dir="/tmp") as folder:
            self._connection = Connection(replace(self._login, control_path=Path(folder, "0")))
            self._connection.probe(self._prefix)
            try:
                self._connection.forward(self._forwards)
            except BaseException:
                self._connection.close()
                raise

    def _keep_open(self) -> None:
        failures = 0
        while not self._closed.wait(min(1 + failures, MAX_PAUSE)):
            if not self._connection.open:
                self._connection.close()
                failures += 1
                with contextlib.suppress(DaskopsError, OSError):  # the old way in may still work
                    self._login = self._find() if failures > 1 else self._login
                # ValueError: close() took the pipes away in the middle of a login.
                with contextlib.suppress(DaskopsError, OSError, ValueError):
                    self._connect()
                    failures = 0
        self._connection.close()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
