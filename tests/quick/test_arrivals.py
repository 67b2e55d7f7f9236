"""Which nodes share a run of Ansible. The clock is simulated, so no test depends on load."""

from concurrent.futures import ALL_COMPLETED, Future
from types import SimpleNamespace

import pytest

from daskops.pipeline import arrivals


@pytest.fixture
def group(monkeypatch):
    """Each batch's moment and size, for nodes that answer at the given seconds."""

    def group(seconds, called_off_at=1e9):
        due, clock = {Future(): each for each in seconds}, SimpleNamespace(now=0)

        def wait(waiting, timeout, until=ALL_COMPLETED):
            enough = (max if until == ALL_COMPLETED else min)(due[each] for each in waiting)
            clock.now = max(clock.now, min(enough, clock.now + timeout))
            return SimpleNamespace(done={each for each in waiting if due[each] <= clock.now})

        monkeypatch.setattr(arrivals, "wait", wait)
        monkeypatch.setattr(arrivals, "time", SimpleNamespace(monotonic=lambda: clock.now))
        found = arrivals.batches(due, lambda: clock.now >= called_off_at)
        return [(round(clock.now), len(batch)) for batch in found]

    return group


def test_nodes_that_keep_coming_share_a_batch_that_starts_with_the_last(group):
    assert group(range(10, 26)) == [(25, 16)]


def test_a_silent_node_holds_the_others_up_only_briefly(group):
    assert group([1, 1, 1, 300]) == [(6, 3), (300, 1)]


def test_a_long_stream_does_not_keep_its_first_nodes_waiting(group):
    assert group(range(50)) == [(20, 21), (41, 21), (49, 8)]


def test_a_trickle_makes_few_batches(group):
    assert [size for _, size in group(range(0, 42, 3))] == [7, 7]


def test_nobody_is_waited_for_once_the_head_has_failed(group):
    assert group([1, 300], called_off_at=10) == [(6, 1)]
