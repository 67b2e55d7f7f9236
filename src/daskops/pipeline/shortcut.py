"""Sparing the playbooks to a node that is as its last good run left it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from daskops.converge import content
from daskops.converge.inventory import Entry
from daskops.converge.runner import Run

SECONDS = 20  # a node that takes longer gets the playbooks
# What these tasks look at is not in a fingerprint.
ALWAYS_RUN = ("daskops_own_roles", "daskops_gpus")
# These differ from one run to the next, and leave no mark on the node.
PASSING = ("ansible_host", "ansible_ssh_args", "daskops_wait")


def inputs(entry: Entry) -> str:
    """A digest of all that a node's playbook is given. Empty if it must always run."""
    if any(entry["vars"][name] for name in ALWAYS_RUN):
        return ""
    lasting = {name: value for name, value in entry["vars"].items() if name not in PASSING}
    given = [lasting, content.digest("playbooks/**/*", "roles/**/*")]
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()


def unchanged(
    hosts: Mapping[str, Entry], scratch: Path, seconds: float, called_off: Callable[[], str | None]
) -> set[str]:
    """Those that match their fingerprints."""
    limit = min(seconds, SECONDS + len(hosts) / 5)
    run = Run("compare.yml", hosts, scratch, limit, called_off=called_off, brief=True)
    return {host for host, found in run.outcomes().items() if not (found.error or found.changes)}
