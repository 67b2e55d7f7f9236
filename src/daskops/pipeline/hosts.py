"""The cluster as an inventory for the user's own Ansible."""

import contextlib
from collections.abc import Iterator

from daskops.converge import inventory
from daskops.converge.inventory import Entry
from daskops.model.observer import Observer
from daskops.pipeline import status, variables
from daskops.pipeline.reach import NodeFailure
from daskops.spec.load import Request


@contextlib.contextmanager
def listed(request: Request, observer: Observer, hold: bool) -> Iterator[dict[str, Entry]]:
    """Every running node. With `hold`, Ansible shares connections that last as long as this."""
    with status.visiting(request, observer, hold) as (cluster, reach):
        running = [node for node in cluster.nodes if node.state == "running"]
        attempts, hosts = reach.start(running), {}
        for node in running:
            login, settings = cluster.login(node), {}
            with contextlib.suppress(NodeFailure):  # Ansible will report it as unreachable
                connection = attempts[node.id].result()
                login = connection.login if hold else login
                settings = variables.layout(connection.host)
            wanted = {k: v for k, v in settings.items() if k.startswith(("ansible_", "daskops_"))}
            hosts[node.id] = inventory.entry(login, wanted)
        yield hosts
