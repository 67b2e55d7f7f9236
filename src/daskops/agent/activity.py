"""What a restart would lose. Runs on the head, in its environment, and prints JSON."""

from __future__ import annotations

import json
import sys
from typing import Any

from distributed import Client

from daskops.agent.jupyter import jupyter_status


def survey(dask_scheduler: Any) -> dict[str, int]:
    states = [t.state for k, t in dask_scheduler.tasks.items() if "daskops-health" not in str(k)]
    held = states.count("memory")
    unfinished = sum(map(states.count, ("waiting", "queued", "no-worker", "processing")))
    return {"tasks": unfinished, "results": held}


def main(jupyter: dict[str, Any]) -> dict[str, Any]:
    try:
        with Client(timeout=5) as client:
            work = client.run_on_scheduler(survey)
    except OSError as error:
        if not isinstance(getattr(error.__cause__, "__cause__", None), ConnectionRefusedError):
            sys.exit("the scheduler does not answer")
        work = {"tasks": 0, "results": 0}
    return {**work, "kernels": jupyter_status(jupyter).get("kernels", 0)}


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]))))
