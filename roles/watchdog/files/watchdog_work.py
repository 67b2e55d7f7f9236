"""What the head's scheduler and JupyterLab are doing, and what they hold."""

from __future__ import annotations

import json
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

DASK = Path("/run/daskops-watchdog/dask.json")
# A scheduler that is taking in a large graph can be silent for minutes.
STALE_SECONDS = 900


def count(number: int, noun: str) -> list[str]:
    return [f"{number} {noun}" + ("" if number == 1 else "s")] if number else []


class Work:
    """Counts and times are compared with the last look's, so that brief work is not missed."""

    def __init__(self, node: Path, jupyter_port: int) -> None:
        self._node, self._port = node, jupyter_port
        self._transitions = 0
        self._kernels: list[dict[str, Any]] = []

    def look(self) -> tuple[list[str], list[str]]:
        """Why the cluster is busy, and what a stop would lose."""
        dask, kernels = self._dask(), self._ask_jupyter()
        transitions, self._transitions = self._transitions, dask.get("transitions", 0)
        before, self._kernels = {k["last_activity"] for k in self._kernels}, kernels
        active = [
            k for k in kernels if k["execution_state"] == "busy" or k["last_activity"] not in before
        ]
        recent = ["tasks have just run"] if self._transitions > transitions else []
        busy = [
            *(count(dask.get("running", 0), "running task") or recent),
            *count(len(active), "busy kernel"),
        ]
        holding = [
            *count(dask.get("results", 0), "held result"),
            *count(dask.get("waiting", 0), "waiting task"),
            *count(len(kernels), "live kernel"),
        ]
        return busy, holding

    def _dask(self) -> dict[str, Any]:
        try:
            counts: dict[str, Any] = json.loads(DASK.read_bytes())
        except (OSError, ValueError):
            return {}
        return counts if time.time() - counts["at"] < STALE_SECONDS else {}

    def _ask_jupyter(self) -> list[dict[str, Any]]:
        url = f"http://127.0.0.1:{self._port}/api/kernels?no_track_activity=1"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            token = (self._node / "record" / "jupyter-token").read_text().strip()
            request = urllib.request.Request(url, headers={"Authorization": f"token {token}"})
            with direct.open(request, timeout=5) as reply:
                return list(json.load(reply))
        except (OSError, ValueError, HTTPException) as error:
            absent = (ConnectionRefusedError, FileNotFoundError)
            # A server that is only slow still has its kernels.
            return [] if isinstance(getattr(error, "reason", error), absent) else self._kernels
