"""Results as tables."""

import os
import re
from collections.abc import Sequence

import click

from daskops.model.report import Report, Status

COLOURS = {Status.READY: "green", Status.REMOVED: "green", Status.PENDING: None}
HEADINGS = ("NODE", "ROLE", "ADDRESS", "OK", "CHANGED", "FAILED", "WORKERS", "STATUS")
CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], err: bool = False
) -> None:
    """Columns are never cut or wrapped, so the table is as good in a pipe."""
    cells = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)
    ]
    for line in cells:
        padded = (c + " " * (w - len(click.unstyle(c))) for c, w in zip(line, widths, strict=True))
        click.echo(
            "  ".join(padded).rstrip(), err=err, color=False if os.environ.get("NO_COLOR") else None
        )


def print_report(report: Report) -> None:
    rows = [
        (
            row.name,
            row.role,
            row.address or "-",
            row.tasks.ok,
            row.tasks.changed,
            row.tasks.failed,
            row.workers,
            click.style(row.status, fg=COLOURS.get(row.status, "red")),
        )
        for row in report.rows
    ]
    if rows:
        print_table(HEADINGS, rows)
    for cause, names in report.causes().items():
        click.echo(printable(f"\n{', '.join(names)}: {cause.step}: {cause.message}"))
        for line in cause.log.splitlines():
            click.echo(printable(f"  | {line}"))
    for row in report.rows if report.drift else ():
        for change in row.drift:
            click.echo(printable(f"Drift on {row.name}: {change}"))
    for paragraph in filter(None, [*report.notes, report.problem]):
        click.echo(printable(f"\n{paragraph}"))


def print_results(report: Report, err: bool) -> None:
    """For a command that was run on nodes, and says nothing of their health."""
    rows = [
        (
            row.name,
            row.role,
            row.address or "-",
            "-" if (code := getattr(row, "exit_code", None)) is None else code,
            click.style(row.status, fg="red") if row.error else click.style("ok", fg="green"),
            printable(row.error.message) if row.error else "",
        )
        for row in report.rows
    ]
    print_table(("NODE", "ROLE", "ADDRESS", "EXIT", "RESULT", ""), rows, err)


def printable(text: str) -> str:
    """Text from a node, without what would command the terminal."""
    return CONTROL.sub("", text)
