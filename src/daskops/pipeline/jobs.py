"""`submit` and `jobs`: scripts that run on the head, whatever becomes of this machine."""

import codecs
import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskops.model.errors import DaskopsError, InputError
from daskops.model.observer import Observer
from daskops.pipeline import services, status
from daskops.spec.load import Request
from daskops.ssh.connection import Connection

MAX_BYTES = 10_000_000


def read_script(path: Path) -> bytes:
    """Python copes with what Windows editors add. Shells, and the kernel's `#!`, do not."""
    if path.suffix == ".ipynb":
        raise InputError(
            f"{path} is a notebook. Make a script of it: jupyter nbconvert --to script"
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 10 MB. Send data with `daskops put`.")
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is saved as UTF-16. Save it as UTF-8.")
    if b"\0" in content:
        raise InputError(f"{path} is not a script. Send a program with `daskops put`.")
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


@dataclass
class Jobs:
    head: Connection

    def start(self, name: str, script: bytes, arguments: Sequence[str]) -> int:
        (activated,) = self.head.in_environment([])
        printed = self.head.run(
            self._command("daskops-job", activated, name, *arguments), script, 300
        )
        return int(printed.splitlines()[-1])

    def listing(self) -> list[dict[str, Any]]:
        found = json.loads(self.head.run(self._command("list")).splitlines()[-1])
        return [{key: value for key, value in job.items() if key != "group"} for job in found]

    def find(self, number: int) -> dict[str, Any]:
        if found := [job for job in self.listing() if job["id"] == number]:
            return found[0]
        raise InputError(f"There is no job {number}. `daskops jobs` lists them.")

    def cancel(self, number: int) -> None:
        self.head.run(self._command("cancel", str(number)))

    def output(self, number: int, follow: bool, capture: bool) -> str:
        """Print a job's output as it comes, or with `capture` return it."""
        argv = self.head.argv(self._command("follow" if follow else "show", str(number)))
        stdout = subprocess.PIPE if capture else None
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=stdout, check=False)
        if done.returncode:
            why = (
                "The head could not read the output"
                if self.head.open
                else "The connection was lost"
            )
            raise DaskopsError(f"{why}. Job {number} goes on: `daskops jobs {number}`.")
        return (done.stdout or b"").decode(errors="replace")

    def _command(self, *arguments: str) -> list[str]:
        host, source = self.head.host, services.agent_script("jobs").decode()
        return self.head.as_service([host.python, "-ISc", source, host.workdir, *arguments])


@contextlib.contextmanager
def on_head(request: Request, observer: Observer) -> Iterator[Jobs]:
    with status.visiting(request, observer) as (cluster, reach):
        head = reach.to(cluster.head) if cluster.head else None
        if head is None or not head.host.has_environment:
            raise DaskopsError(f"{cluster.name} is not set up. Run `daskops up`.")
        yield Jobs(head)
