"""Talking to a node's supervisord."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from xmlrpc.client import Error, ServerProxy, Transport


class _Connection(HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("localhost")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(60)
        self.sock.connect(str(self.path))


class _Transport(Transport):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def make_connection(self, host: Any) -> HTTPConnection:
        return _Connection(self.path)


def connect(node_dir: Path) -> Any:
    """supervisord's API, or None if it does not answer."""
    transport = _Transport(node_dir / "run" / "supervisor.sock")
    api = ServerProxy("http://localhost", transport=transport).supervisor
    try:
        api.getPID()
    except (OSError, HTTPException, Error):
        return None
    return api


def wait_for(condition: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result
