"""A cluster's instances: what EC2 lists, plus what was launched too recently to be listed."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from daskops.ec2 import discovery, launch, power
from daskops.ec2.account import Account, AwsError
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
        self._folder = folder
        self._journal: list[dict[str, Any]] = []
        self._lock = threading.RLock()
        self._ended: set[str] = set()  # listings lag behind a termination too
        self._next_poll = 0.0
        self._pause = POLL_SECONDS

    @property
    def nodes(self) -> list[Node]:
        return [each.node for each in self.instances if each.node.alive]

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
            entry = {"call": call, "at": time.time(), "launched": None}
            self._journal.append(entry)
            self._save()
            return self._send(entry)

    def replay(self) -> None:
        """Repeat each launch whose reply was never seen. Its token keeps it from doubling."""
        tokens = {each.client_token for each in self.instances}
        for entry in list(self._journal):
            if entry["launched"] is None and entry["call"]["ClientToken"] not in tokens:
                try:
                    self._send(entry)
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
            self._ended |= set(waiting) - errors.keys() if action == "terminate" else set()
            unlisted = self.unlisted
            self.refresh()
            alive = {node.id for node in self.nodes}
            waiting = [
                node_id
                for node_id, error in errors.items()
                if node_id in alive
                and time.monotonic() < deadline
                and (
                    error.code == power.WRONG_STATE
                    or (node_id in unlisted and error.code == power.NOT_FOUND)
                )
            ]
            refused |= {i: str(errors[i]) for i in (errors.keys() & alive) - set(waiting)}
            time.sleep(1 if waiting else 0)
        return refused

    def settled(self, node: Node, state: str) -> Node:
        """The node once it is in that state, or is gone, or has had its time."""
        deadline = time.monotonic() + SWITCH_SECONDS
        while (node := self.latest(node)).state != state and node.alive:
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        return node

    def _send(self, entry: dict[str, Any]) -> int:
        try:
            entry["launched"] = launch.run(self.account, entry["call"])
        except AwsError as error:
            if error.definite:
                self._journal.remove(entry)
                self._save()
            raise
        self._save()
        self._merge([each for each in self.instances if each.node.id not in self.unlisted])
        return len(entry["launched"])

    def _merge(self, listed: list[Instance]) -> None:
        seen = {each.node.id for each in listed}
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
