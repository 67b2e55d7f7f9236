"""A cluster's instances: what EC2 lists, plus what was launched too recently to be listed."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from daskops.ec2 import discovery, launch, power
from daskops.ec2.account import DENIED, Account, AwsError
from daskops.ec2.discovery import Instance
from daskops.ec2.tags import Label
from daskops.model.node import Node
from daskops.state import store
from daskops.state.store import Store

LISTING_LAG = 300  # the longest that AWS says a new instance may take to be listed
POLL_SECONDS = 0.5
SWITCH_SECONDS = 600


class Fleet:
    def __init__(self, account: Account, label: Label, folder: Store) -> None:
        self.account = account
        self.label = label
        self.instances: list[Instance] = []
        self.unlisted: list[str] = []
        self.launched_here: set[str] = set()  # by this command
        self._listed: list[Instance] = []
        self._folder = folder
        self._journal: list[dict[str, Any]] = []
        self._lock = threading.RLock()
        self._ended: set[str] = set()  # listings lag behind a termination too
        self._next_poll = 0.0
        self._pause = POLL_SECONDS

    @property
    def nodes(self) -> list[Node]:
        return [each.node for each in self.instances if each.node.alive]

    @property
    def cluster_ids(self) -> set[str]:
        """Several, if several machines launched it at once."""
        return {each.cluster_id for each in self.instances if each.node.alive}

    @property
    def stillborn(self) -> list[Node]:
        """Those that this command launched, and EC2 has since taken."""
        ours = self.launched_here - self._ended
        return [i.node for i in self.instances if i.node.id in ours and not i.node.alive]

    @property
    def in_doubt(self) -> int:
        """How many instances were asked for in launches that may or may not have happened."""
        listed = Counter(each.client_token for each in self.instances)
        calls = (entry["call"] for entry in self._unanswered())
        return sum(max(call["MaxCount"] - listed[call["ClientToken"]], 0) for call in calls)

    def refresh(self) -> None:
        with self._lock:
            listed = discovery.instances(self.account, self.label)
            journal = (self._folder.load(store.LAUNCHES) or {}).get("launches", [])
            self._journal = [entry for entry in journal if time.time() - entry["at"] < LISTING_LAG]
            self._merge(listed)

    def latest(self, node: Node) -> Node:
        """The node as EC2 now lists it. Any number of waiting threads share one call."""
        with self._lock:
            if time.monotonic() >= self._next_poll:
                self.refresh()
                self._next_poll = time.monotonic() + self._pause
                self._pause = min(self._pause * 1.1, 3)
        return next((each.node for each in self.instances if each.node.id == node.id), node)

    def launch(self, call: dict[str, Any]) -> int:
        """Return how many were launched. The call is saved first, so that a kill cannot lose it."""
        with self._lock:
            entry = {"call": call, "launched": None}
            self._journal.append(entry)
            return self._send(entry, launch.NEW_SECONDS)

    def replay(self) -> None:
        """Repeat each launch whose reply was never seen. Its token keeps it from doubling."""
        for entry in self._unanswered():
            try:
                self._send(entry, 0)
            except AwsError as error:
                if not error.definite:
                    raise

    def switch(self, action: power.Action, nodes: Sequence[Node]) -> dict[str, str]:
        """Return AWS's refusals, by node id. A node that is between states is waited for."""
        deadline = time.monotonic() + SWITCH_SECONDS
        waiting = [node.id for node in nodes]
        refused: dict[str, str] = {}
        while waiting:
            errors = power.switch(self.account, action, waiting)
            self.note_terminated(set(waiting) - errors.keys() if action == "terminate" else ())
            unlisted = self.unlisted
            self.refresh()
            alive = {node.id for node in self.nodes}
            waiting = [
                node_id
                for node_id, error in errors.items()
                if node_id in alive
                and time.monotonic() < deadline
                and (
                    error.code in (power.WRONG_STATE, power.NOT_FOUND)
                    or (node_id in unlisted and error.code in DENIED)
                )
            ]
            refused |= {i: str(errors[i]) for i in (errors.keys() & alive) - set(waiting)}
            time.sleep(1 if waiting else 0)
        return refused

    def note_terminated(self, ids: Collection[str]) -> None:
        with self._lock:
            self._ended.update(ids)
            self._merge(self._listed)

    def settled(self, nodes: Sequence[Node], *states: str) -> list[Node]:
        """The nodes once each is in one of the states, or is gone, or they have had their time."""
        deadline = time.monotonic() + SWITCH_SECONDS
        while True:
            nodes = [self.latest(node) for node in nodes]
            if all(n.state in states or not n.alive for n in nodes) or time.monotonic() > deadline:
                return nodes
            time.sleep(0.1)

    def _unanswered(self) -> list[dict[str, Any]]:
        return [entry for entry in self._journal if entry["launched"] is None]

    def _send(self, entry: dict[str, Any], patience: float) -> int:
        entry["at"] = time.time()
        self._save()
        try:
            entry["launched"] = launch.run(self.account, entry["call"], patience)
        except AwsError as error:
            if error.definite:
                self._journal.remove(entry)
            raise
        finally:
            entry["at"] = time.time()  # listings lag from the end of the call
            self._save()
        self.launched_here |= entry["launched"].keys()
        self._merge(self._listed)
        return len(entry["launched"])

    def _merge(self, listed: list[Instance]) -> None:
        self._listed, seen = listed, {each.node.id for each in listed}
        extra = [
            launch.unlisted(entry["call"], instance_id, index, entry["at"])
            for entry in self._journal
            for instance_id, index in (entry["launched"] or {}).items()
            if instance_id not in seen
        ]
        self.unlisted = [each.node.id for each in extra]
        self.instances = [
            replace(each, node=replace(each.node, state="shutting-down"))
            if each.node.alive and each.node.id in self._ended
            else each
            for each in sorted([*listed, *extra], key=lambda each: each.node.number)
        ]

    def _save(self) -> None:
        self._folder.save(store.LAUNCHES, {"launches": self._journal})
