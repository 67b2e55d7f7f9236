"""Running a command on many nodes at once, as the user that Dask runs as, in its folder."""

import contextlib
import subprocess
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO

from daskops.model.node import Node, pick
from daskops.model.observer import Observer
from daskops.model.report import Cause, Report, Row, Status, count
from daskops.pipeline import status, waves
from daskops.pipeline.cluster import Cluster
from daskops.spec.load import Request
from daskops.ssh.connection import SSH_FAILED, Connection

MAX_AT_ONCE = 256
MAX_KEPT = 10_000_000  # of each node's output, for --json

# Without a terminal, sshd leaves a command running when its client goes. The end of standard input
# stands in for that signal.
GUARDED = """\
cd "$1" || exit; shift
exec 3<&0 </dev/null
(cat <&3 >/dev/null; kill 0) >/dev/null 2>&1 &
guard=$!
(exec "$@") 3<&-
code=$?
kill $guard
exit $code
"""

Write = Callable[[Node, bytes, bool], None]  # a line of a node's output, and whether of its errors


@dataclass
class RunRow(Row):
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""


def select(cluster: Cluster, labels: Sequence[str]) -> list[Node]:
    """Nodes by their own names, or by `head`, `workers` or a group's. With no labels, all."""
    nodes = cluster.nodes
    chosen = [] if labels else nodes
    for label in labels:
        named = any(node.is_called(label) for node in nodes)
        members = [n for n in nodes if label in (n.group, n.role, f"{n.role}s") and not named]
        chosen += members or [pick(nodes, label)]
    return [node for node in nodes if node in chosen]


def run(
    request: Request,
    observer: Observer,
    labels: Sequence[str],
    command: list[str],
    write: Write | None,
) -> Report:
    """With no `write`, the output is kept in the rows."""

    def on(node: Connection, row: RunRow, start: "Start") -> None:
        # `sudo` is the login user's, and resets PATH, so the environment is entered after it.
        as_root = command[0] == "sudo" and len(command) > 1 and command[1][:1] != "-"
        inner = (
            node.in_environment(command[as_root:])
            if node.host.has_environment
            else command[as_root:]
        )
        guarded = [
            "sh",
            "-c",
            GUARDED,
            "sh",
            node.host.workdir if node.host.cluster_id else "/",
            *inner,
        ]
        as_login = command[0] == "sudo" or not node.host.cluster_id  # there is no service user yet
        wrap = node.as_root if as_root else list if as_login else node.as_service
        process = start(node.argv(wrap(guarded)), subprocess.PIPE)
        collect(node, process, row, write)

    return on_each(request, observer, labels, on)


Start = Callable[[list[str], IO[bytes] | int], "subprocess.Popen[bytes]"]


def on_each(
    request: Request,
    observer: Observer,
    labels: Sequence[str],
    act: Callable[[Connection, RunRow, Start], None],
) -> Report:
    with status.visiting(request, observer, hold=True) as (cluster, reach), _children() as start:
        nodes = select(cluster, labels)
        attempts = reach.start(nodes)
        rows = [RunRow.of(n) for n in nodes]

        def visit(node: Node, row: RunRow) -> None:
            if connection := waves.admit(cluster, attempts[node.id], row):
                act(connection, row, start)

        pool = ThreadPoolExecutor(MAX_AT_ONCE)
        try:
            list(pool.map(visit, nodes, rows))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    report = Report(cluster.name, list(rows), computes=any(not row.error for row in rows))
    if failed := sum(row.error is not None for row in rows):
        report.problem = f"It failed on {failed} of {count(len(rows), 'node')}"
    return report


@contextlib.contextmanager
def _children() -> Iterator[Start]:
    """Starts processes, and ends those that are left."""
    started: list[subprocess.Popen[bytes]] = []

    def start(argv: list[str], stdin: IO[bytes] | int) -> "subprocess.Popen[bytes]":
        pipes = subprocess.PIPE
        process = subprocess.Popen(
            argv, stdin=stdin, stdout=pipes, stderr=pipes, start_new_session=True
        )
        started.append(process)
        return process

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()
            if process.stdin:
                process.stdin.close()


def collect(
    node: Connection, process: "subprocess.Popen[bytes]", row: RunRow, write: Write | None
) -> None:
    def drain(pipe: IO[bytes] | None, errors: bool) -> str:
        assert pipe
        kept = bytearray()
        with pipe:
            for line in iter(lambda: pipe.readline(1 << 20), b""):
                if write:
                    write(node.login.node, line, errors)
                elif len(kept) < MAX_KEPT:
                    kept += line
        return kept.decode(errors="replace")

    with ThreadPoolExecutor(1) as beside:
        errors = beside.submit(drain, process.stderr, True)
        row.stdout, row.stderr = drain(process.stdout, False), errors.result()
    code = process.wait()
    if code == SSH_FAILED and not node.open:
        row.fail(Cause("ssh", "the connection was lost"), Status.UNREACHABLE)
        return
    row.exit_code, row.status = code, Status.READY
    if code:
        row.fail(Cause("run", f"exit code {code}"))
