"""Talking to a node's supervisord."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from xmlrpc.client import Error, ServerProxy, Transport

RUNNING = ("STARTING", "RUNNING")
WATCHDOG = "/etc/daskops/watchdog/watchdog.py"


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


def process_table() -> dict[int, list[str]]:
    """Each process's fields in /proc, from its state on."""
    table = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # it has just ended
            if fields := path.read_text(errors="replace").rpartition(") ")[2].split():
                table[int(path.parent.name)] = fields
    return table


def frozen(node_dir: Path) -> dict[int, str]:
    """The processes of daskops's services that a signal has stopped, each with its service."""
    table, found = process_table(), {}
    for pid in (pid for pid, fields in table.items() if fields[0] == "T"):
        leader = table.get(int(table[pid][2]))  # a supervised process leads its children's group
        if _runs(pid, f"{node_dir}/etc/supervisord.conf"):
            found[pid] = "supervisord"
        elif _runs(pid, WATCHDOG):
            found[pid] = "the watchdog"
        elif leader and _runs(int(leader[1]), f"{node_dir}/etc/supervisord.conf"):
            found[pid] = "a supervised process"
    return found


def under_another_user(node_dir: Path) -> bool:
    """Whether supervisord outlived its user, who has been made again under another number."""
    return _supervisord(node_dir).get("Uid", str(os.getuid())) != str(os.getuid())


def _supervisord(node_dir: Path) -> dict[str, str]:
    """The first word of each line of its status in /proc, if it runs."""
    with contextlib.suppress(OSError, ValueError):
        pid = int((node_dir / "run" / "supervisord.pid").read_text())
        if _runs(pid, f"{node_dir}/etc/supervisord.conf"):
            return dict(re.findall(r"(\w+):\t(\S+)", Path(f"/proc/{pid}/status").read_text()))
    return {}


def _runs(pid: int, file: str) -> bool:
    try:
        arguments = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    except OSError:
        return False
    return file in arguments and "python" in arguments[0]


def connect(node_dir: Path) -> Any:
    """supervisord's API, or None if it does not answer."""
    if _supervisord(node_dir).get("State") == "T":
        return None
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
