"""Ending a command promptly after Ctrl-C, whatever it is waiting on, and its children with it."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 1.3  # for the command to end by itself


class Guard:
    def __init__(self) -> None:
        self.spares_children = False
        self._children: list[Any] = []

    def start(self, last_words: Callable[[], int]) -> None:
        """`last_words` tells the user how things stand, and returns the exit code."""
        for number in SIGNALS[1:]:
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, signal.default_int_handler)
        # Python runs handlers only in the main thread, which may be inside a solver.
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        threading.Thread(target=self._watch, args=(reader, last_words), daemon=True).start()

    def end_children(self) -> None:
        import psutil

        self._note_children()
        for child in () if self.spares_children else self._children:
            with contextlib.suppress(psutil.Error):
                child.kill()

    def _note_children(self) -> None:
        import psutil

        self._children += psutil.Process().children(recursive=True)

    def _watch(self, reader: int, last_words: Callable[[], int]) -> None:
        while os.read(reader, 1)[0] not in SIGNALS:
            pass
        deadline = time.monotonic() + GRACE_SECONDS
        self._note_children()  # before the ending of some makes orphans of others
        time.sleep(max(deadline - time.monotonic(), 0))
        code = 1
        try:
            self.end_children()
            code = last_words()
            sys.stdout.flush()
        finally:
            os._exit(code)
