"""Grouping nodes as they answer. Each group costs Ansible's start-up time and memory."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

LULL_SECONDS, LONGEST_SECONDS = 5, 20

Result = TypeVar("Result")


def batches(
    attempts: Iterable[Future[Result]], called_off: Callable[[], bool]
) -> Iterator[set[Future[Result]]]:
    """A batch grows until the last node is in it, or arrivals pause, or it has waited too long."""
    waiting = set(attempts)
    while waiting and not called_off():
        if not (done := wait(waiting, 0.2, FIRST_COMPLETED).done):
            continue
        deadline = time.monotonic() + LONGEST_SECONDS
        while (left := deadline - time.monotonic()) > 0 and not called_off():
            earlier, done = done, wait(waiting, min(LULL_SECONDS, left)).done
            if done == earlier:
                break
        waiting -= done
        yield done
