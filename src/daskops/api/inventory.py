"""What the inventory plugin lists when it is used on its own."""

from daskops.converge import inventory
from daskops.converge.inventory import Entry
from daskops.model.observer import Observer
from daskops.pipeline.cluster import opened
from daskops.spec.load import DEFAULT_FILE, Request


def hosts(name: str, region: str | None, owner: str | None) -> dict[str, Entry]:
    given = {"name": name, "region": region, "owner": owner}
    request = Request(DEFAULT_FILE, None, {key: value for key, value in given.items() if value})
    with opened(request, Observer()) as cluster:
        cluster.require_nodes()
        cluster.admit_caller()
        running = (node for node in cluster.nodes if node.state == "running")
        return {node.id: inventory.entry(cluster.login(node), {}) for node in running}
