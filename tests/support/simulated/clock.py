"""Time that passes only when someone sleeps, and threads that are not threads."""

import heapq
import itertools
import time
from concurrent.futures import Executor, Future


class Clock:
    def __init__(self, patch):
        self.now, self._due, self._order, began = 0.0, [], itertools.count(), time.time()
        patch(time, "sleep", self.sleep)
        patch(time, "monotonic", lambda: self.now)
        patch(time, "time", lambda: began + self.now)

    def after(self, seconds, action):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    def sleep(self, seconds):
        self.advance(seconds and max(seconds, 2))  # every poll costs real time

    def advance(self, seconds):
        self.now += seconds
        while self._due and self._due[0][0] <= self.now:
            heapq.heappop(self._due)[2]()


class Inline(Executor):
    """Does each job at once, so that a seed always gives the same order."""

    def __init__(self, *arguments, **options):
        pass

    def submit(self, job, *arguments):
        future = Future()
        self._run(future, job, arguments)
        return future

    def _run(self, future, job, arguments):
        try:
            future.set_result(job(*arguments))
        except Exception as error:
            future.set_exception(error)


class Later(Inline):
    """Does its jobs in order, each after a delay."""

    def __init__(self, clock, delay):
        self._clock, self._delay, self._free = clock, delay, 0

    def submit(self, job, *arguments):
        future, clock = Future(), self._clock
        self._free = max(self._free, clock.now) + self._delay()
        clock.after(self._free - clock.now, lambda: self._run(future, job, arguments))
        return future
