"""Grouping nodes as they answer. Each group costs Ansible's start-up time and memory."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def batches(
    attempts: Iterable[Future[Result]],
    called_off: Callable[[], bool],
    lull: float = 2,
    longest: float = 20,
) -> Iterator[set[Future[Result]]]:
    """A batch grows until a `lull` passes with no arrival, or for the `longest` seconds.

    The lull grows with each batch, so nodes that trickle in make few batches.
    """
    waiting = set(attempts)
    while waiting and not called_off():
        if not (done := wait(waiting, 0.2, FIRST_COMPLETED).done):
            continue
        deadline = time.monotonic() + longest
        while (left := deadline - time.monotonic()) > 0 and not called_off():
            earlier, done = done, wait(waiting, min(lull, left)).done
            if done == earlier:
                break
        waiting, lull = waiting - done, min(lull * 2, longest / 4)
        yield done
