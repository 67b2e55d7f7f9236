"""Sparing the playbooks to a node that is as its last good run left it."""

import hashlib
import json
from dataclasses import replace

from daskops.converge import content
from daskops.converge.events import Outcome
from daskops.converge.inventory import Entry
from daskops.converge.runner import Run

SECONDS = 20  # a node that takes longer gets the playbooks
# What these tasks look at is not in a fingerprint.
ALWAYS_RUN = ("daskops_own_roles", "daskops_gpus")
# These leave no mark on the node, but for the record, which the comparison sees to.
PASSING = ("ansible_host", "ansible_port", "ansible_ssh_args", "daskops_wait", "cluster_record")


def inputs(entry: Entry) -> str:
    """A digest of all that a node's playbook is given. Empty if it must always run."""
    if any(entry["vars"][name] for name in ALWAYS_RUN):
        return ""
    lasting = {name: value for name, value in entry["vars"].items() if name not in PASSING}
    given = [lasting, content.digest("playbooks/**/*", "roles/**/*")]
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()


def unchanged(run: Run) -> dict[str, Outcome]:
    """Run the comparison, and return the hosts that match their fingerprints."""
    limit = min(run.seconds, SECONDS + len(run.hosts) / 5)
    outcomes = replace(run, seconds=limit, brief=True).outcomes()
    return {host: found for host, found in outcomes.items() if not (found.error or found.differs)}
