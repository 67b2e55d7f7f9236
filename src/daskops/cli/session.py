"""One command's dealings with its user: progress, questions, and the result or the failure."""

import json
import shlex
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daskops.cli.interrupt import Guard
from daskops.model.errors import Declined, InputError
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.model.report import Report, Row, count

if TYPE_CHECKING:
    from daskops.cli.progress import LiveProgress
    from daskops.pipeline.operation import Call
    from daskops.spec.load import Request

INTERRUPTED = 130


class Session(Observer):
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.yes = False
        self.quiet = False  # no per-node progress
        self.file: Path | None = None
        self.flags: dict[str, Any] = {}
        self.guard = Guard()
        self.until_interrupted: Callable[[], str] | None = None  # the words for a normal end
        self._parting = threading.Lock()
        self._parted = False
        self._in_doubt = 0
        self._cluster: str | None = None
        self._nodes: Sequence[Node] = ()
        self._began_billing = False
        self._steps: dict[str, str] = {}
        self._live: LiveProgress | None = None

    def request(self, flags: dict[str, Any] | None = None, must_exist: bool = True) -> "Request":
        """Read and check the spec, before the command pays for any heavy import."""
        from daskops.spec import layers, load

        merged = layers.overlay(self.flags, flags or {})
        request = load.request(self.file, merged, must_exist=must_exist)
        request.validate(request.raw())
        return request

    def finding(self, needs_name: bool = True) -> "Request":
        """For a command that only has to find a cluster. A file that cannot help is passed over."""
        from daskops.spec import load

        if self.file or (needs_name and "name" not in self.flags):
            return self.request()
        bare = load.Request(load.DEFAULT_FILE, None, self.flags)
        bare.validate(bare.raw())
        try:
            request = self.request()
        except InputError as error:
            self.say(f"Going on without the file. {error}")
            return bare
        data = request.file.data if request.file else {}
        if data.get("local") and self.flags.get("name", data.get("name")) != data.get("name"):
            return bare
        return (
            bare
            if (data.get("instances") or data.get("local")) and "region" in self.flags
            else request
        )

    def call(self, request: "Request", seconds: float) -> "Call":
        from daskops.environment.client import Client
        from daskops.pipeline.operation import Call

        return Call(request, self, Client.active(), seconds)

    def command(self, name: str) -> str:
        """A command line that names the same cluster as this one did."""
        words = ["daskops", name, *(["--file", str(self.file)] if self.file else [])]
        named: dict[str, Any] = {"name": self._cluster} | self.flags
        words += [
            w for k in ("name", "region", "owner") if named.get(k) for w in (f"--{k}", named[k])
        ]
        return shlex.join(words + (["--local"] if named.get("local") else []))

    def say(self, message: str) -> None:
        if self._live:
            self._live.say(message)
        else:
            click.echo(message, err=True)

    def step(self, node: str, doing: str) -> None:
        if self.quiet or self._steps.get(node) == doing:
            return
        self._steps[node] = doing
        if not sys.stderr.isatty():
            self.say(f"{node}: {doing}")
            return
        from daskops.cli.progress import LiveProgress

        self._live = LiveProgress.shared()
        self._live.step(node, doing)

    def track(self, cluster: str, nodes: Sequence[Node], in_doubt: int = 0) -> None:
        self._cluster, self._nodes, self._in_doubt = cluster, nodes, in_doubt

    def launched(self, nodes: Sequence[Node]) -> None:
        self._began_billing |= bool(nodes)

    started = launched

    def confirm(self, question: str) -> None:
        self.end_progress()
        if self.yes:
            self.say(f"{question} yes")
        elif not sys.stdin.isatty():
            raise InputError(f"{question}\nThere is no terminal to ask on. Pass --yes to agree.")
        elif not click.confirm(question, err=True):
            raise Declined("That was not done.")

    def end_progress(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def document(self, content: dict[str, Any]) -> None:
        click.echo(json.dumps(content, indent=2))

    def show(self, report: Report, closing: Sequence[str] = ()) -> int:
        """Print a report, and return its exit code."""
        self.end_progress()
        if self.as_json:
            self.document(report.as_json())
        else:
            from daskops.cli import tables

            tables.print_report(report)
        for line in [*closing, *(self._bill() if report.problem else [])]:
            click.echo(line, err=self.as_json)
        return report.exit_code

    def interrupted(self) -> int:
        """Say, once, how Ctrl-C has left things. Return the exit code."""
        with self._parting:
            if not self._parted:
                self._parted = True
                if self.until_interrupted:
                    self.say(self.until_interrupted())
                else:
                    self.fail("Interrupted.")
        return 0 if self.until_interrupted else INTERRUPTED

    def fail(self, message: str, mention_bill: bool = True) -> None:
        self.quiet = True
        self.end_progress()
        for line in [
            f"Error: {message}",
            *(self._bill() if mention_bill or self._began_billing else []),
        ]:
            click.echo(line, err=True)
        self.fail_quietly(message)

    def fail_quietly(self, message: str) -> None:
        if self.as_json:
            rows = [Row.of(node) for node in self._nodes]
            name = self._cluster or self.flags.get("name")
            self.document(Report(name or "", rows, problem=message).as_json() | {"cluster": name})

    def _bill(self) -> list[str]:
        running = sum(node.billed for node in self._nodes)
        disks = sum(node.off for node in self._nodes)
        if not (running or self._in_doubt or (disks and self._parted)):
            return []
        parts = [f"{count(running, 'instance')} still running, and billed."] if running else []
        parts += [f"The disks of {count(disks, 'stopped instance')} are billed."] if disks else []
        if self._in_doubt:
            parts.append(f"A launch of {self._in_doubt} may have gone through, and then is billed.")
        return [
            f"\n{' '.join(parts)}",
            f"  Repair:   {self.command('repair')}",
            f"  Destroy:  {self.command('destroy')}",
        ]
