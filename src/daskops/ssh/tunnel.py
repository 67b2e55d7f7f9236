"""Local ports that lead to services on the head."""

import contextlib
import socket
import threading

from daskops.ssh.connection import Connection, SshError
from daskops.ssh.login import Login

Target = tuple[str, int]


class Tunnel:
    """Forwards loopback ports, and comes back on the same ports after a dropped connection."""

    def __init__(self, login: Login, prefix: str | None, targets: list[Target]) -> None:
        self._login, self._prefix = login, prefix
        self.ports = _free_ports(len(targets))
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
        self._connection = Connection(self._login, self._forwards)
        self._connection.probe(self._prefix)

    def _keep_open(self) -> None:
        while not self._closed.wait(1):
            if not self._connection.open:
                self._connection.close()
                # ValueError: close() took the pipes away in the middle of a login.
                with contextlib.suppress(SshError, ValueError):
                    self._connect()
        self._connection.close()


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
