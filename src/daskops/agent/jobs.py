"""Starts, lists and follows submitted scripts. Runs on the head, on the system's Python.

A job is a folder under `jobs/`. Whatever runs it holds a lock there, so a job that a stop or a
crash has ended is told from one that still runs.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

JOBS = Path("jobs")
DISK_SECONDS = 60


def start(activated: str, name: str, arguments: list[str]) -> None:
    JOBS.mkdir(exist_ok=True)
    for number in itertools.count(max(numbers(), default=0) + 1):
        with contextlib.suppress(FileExistsError):
            (folder := JOBS.absolute() / str(number)).mkdir()
            break
    script = folder / "script" / name
    script.parent.mkdir()
    script.write_bytes(content := sys.stdin.buffer.read())
    script.chmod(0o755)
    runner = ["python", "-u"] if name.endswith(".py") else [] if content[:2] == b"#!" else ["bash"]
    lock, output = (folder / "lock").open("w"), (folder / "output").open("wb")
    fcntl.flock(lock, fcntl.LOCK_EX)
    # The script may import what `put` has placed in the working folder.
    variables = {**os.environ, "PYTHONPATH": str(Path.cwd())}
    if os.fork():
        print(number)
        return
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    argv = [activated, *runner, str(script), *arguments]
    job = subprocess.Popen(argv, env=variables, start_new_session=True)
    facts = {"command": [name, *arguments], "started": time.time(), "group": job.pid}
    write(folder, facts)
    code = job.wait()
    write(folder, {**facts, "exit_code": code if code >= 0 else 128 - code})


def write(folder: Path, facts: dict[str, Any]) -> None:
    (folder / "job.new").write_text(json.dumps(facts))
    (folder / "job.new").replace(folder / "job.json")


def numbers() -> list[int]:
    return sorted(int(path.name) for path in JOBS.glob("*") if path.name.isdecimal())


def state(number: int) -> dict[str, Any]:
    folder, running = JOBS / str(number), False
    facts: dict[str, Any] = {"command": [], "started": None}
    with contextlib.suppress(FileNotFoundError), (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            running = True
        facts = json.loads((folder / "job.json").read_bytes())
    word = "running" if running else "ended" if "exit_code" in facts else "lost"
    return {"id": number, "state": word, "exit_code": None, **facts}


def show(number: int, follow: bool) -> None:
    """The alarm ends this process if the disk hangs. A slow reader or a quiet job may last."""
    signal.alarm(DISK_SECONDS)
    with (JOBS / str(number) / "output").open("rb") as output:
        while True:
            signal.alarm(DISK_SECONDS)
            going = follow and state(number)["state"] == "running"
            chunk = output.read(1 << 20)
            signal.alarm(0)
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
            if not (chunk or going):
                return
            time.sleep(0 if chunk else 0.1)


def cancel(number: int) -> None:
    for kind in (signal.SIGTERM, signal.SIGKILL):
        if (job := state(number))["state"] == "running":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job["group"], kind)
        deadline = time.monotonic() + 10
        while state(number)["state"] == "running" and time.monotonic() < deadline:
            time.sleep(0.1)


def main(workdir: str, action: str, *rest: str) -> None:
    signal.alarm(DISK_SECONDS)
    os.chdir(workdir)
    signal.alarm(0)
    if action == "daskops-job":  # the watchdog counts a process with this argument as use
        start(rest[0], rest[1], list(rest[2:]))
    elif action == "list":
        print(json.dumps([state(number) for number in numbers()]))
    elif action == "cancel":
        cancel(int(rest[0]))
    else:
        show(int(rest[0]), follow=action == "follow")


if __name__ == "__main__":
    main(*sys.argv[1:])
