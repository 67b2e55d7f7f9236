"""What a restart would lose. Runs on the head, in its environment, and prints JSON."""

from __future__ import annotations

import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

from distributed import Client


def survey(dask_scheduler: Any) -> dict[str, int]:
    states = [t.state for k, t in dask_scheduler.tasks.items() if "daskops-health" not in str(k)]
    held = states.count("memory")
    unfinished = sum(map(states.count, ("waiting", "queued", "no-worker", "processing")))
    return {"tasks": unfinished, "results": held}


def kernels(jupyter: dict[str, Any]) -> int:
    try:
        token = Path(jupyter["token_file"]).read_text().strip()
        url = f"http://127.0.0.1:{jupyter['port']}/api/status"
        request = urllib.request.Request(url, headers={"Authorization": f"token {token}"})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=10) as reply:
            return int(json.load(reply)["kernels"])
    except OSError:
        return 0


def main(jupyter: dict[str, Any]) -> dict[str, Any]:
    try:
        with Client(timeout=5) as client:
            work = client.run_on_scheduler(survey)
    except OSError as error:
        if not isinstance(getattr(error.__cause__, "__cause__", None), ConnectionRefusedError):
            sys.exit("the scheduler does not answer")
        work = {"tasks": 0, "results": 0}
    return {**work, "kernels": kernels(jupyter)}


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]))))
