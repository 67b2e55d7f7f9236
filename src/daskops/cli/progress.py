"""Live progress on a terminal: a line for each node, or for each step when nodes are many."""

import threading
import time
from typing import ClassVar

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

MAX_LINES = 20


class LiveProgress:
    _current: ClassVar["LiveProgress | None"] = None
    _lock = threading.Lock()

    @classmethod
    def shared(cls) -> "LiveProgress":
        """Nodes report from their own threads, and a terminal has room for one display."""
        with cls._lock:
            cls._current = cls._current or cls()
            return cls._current

    def __init__(self) -> None:
        self._steps: dict[str, tuple[str, float]] = {}
        self._spinner = Spinner("dots")
        self._live = Live(console=Console(stderr=True), get_renderable=self._render, transient=True)
        self._live.start()

    def say(self, message: str) -> None:
        self._live.console.print(Text(message), soft_wrap=True)

    def step(self, node: str, doing: str) -> None:
        self._steps[node] = (doing, time.monotonic())

    def stop(self) -> None:
        self._live.stop()
        LiveProgress._current = None

    def _render(self) -> RenderableType:
        steps = sorted(self._steps.copy().items(), key=lambda each: (len(each[0]), each[0]))
        table = Table.grid(padding=(0, 2))
        if len(steps) <= MAX_LINES:
            for node, (doing, since) in steps:
                table.add_row(self._spinner, node, Text(doing), f"{time.monotonic() - since:.0f} s")
        else:
            doings = [doing for _, (doing, _) in steps]
            for doing in dict.fromkeys(doings):
                table.add_row(self._spinner, f"{doings.count(doing)} nodes", Text(doing))
        return table
