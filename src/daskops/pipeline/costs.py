"""What clusters cost, at AWS's list prices and without data transfer."""

from collections.abc import Iterable, Mapping, Sequence

from daskops.ec2 import discovery
from daskops.ec2.prices import HOURS_A_MONTH, PUBLIC_ADDRESS, Prices
from daskops.model.node import Node
from daskops.model.report import Report
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.launching import Launcher
from daskops.pipeline.plan import Plan


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(amounts)
    return None if None in parts else round(sum(filter(None, parts)), 6)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.3f}"


def hourly(
    prices: Prices,
    nodes: Sequence[Node],
    zones: Mapping[str, str],
    disks: Sequence[tuple[str, int]],
) -> float | None:
    """For these nodes while they run, and these disks."""
    public = sum(node.address not in (None, node.private_address) for node in nodes)
    machines = (prices.instance(str(n.instance_type), n.spot, zones[n.id]) for n in nodes)
    return total([*machines, *(prices.disk(*disk) for disk in disks), public * PUBLIC_ADDRESS])


def quote(cluster: Cluster, todo: Plan, launcher: Launcher | None, report: Report) -> None:
    """Add the price of the cluster as it would be after the plan."""
    if (fleet := cluster.fleet) is None:
        return
    prices, spec = Prices(fleet.account), cluster.spec
    address = PUBLIC_ADDRESS if spec.network.public_ip else 0
    items: list[tuple[str, float | None]] = []
    if cluster.nodes:
        staying = list(cluster.nodes)
        for group, number in todo.surplus.items():
            for node in [each for each in staying if each.group == group][-number:]:
                staying.remove(node)
        zones = {each.node.id: each.zone for each in fleet.instances}
        disks = discovery.disks(fleet.account).get(fleet.label, [])[: len(staying)]
        items.append(("The nodes that stay", hourly(prices, staying, zones, disks)))
    for wanted in todo.launches if launcher else ():
        assert launcher
        pool, zone, size = launcher.first_choice(wanted)
        machine = prices.instance(pool.instance_type, pool.spot, zone)
        each = total([machine, prices.disk(spec.volume.type, size), address])
        market = " spot" if pool.spot else ""
        label = f"{wanted.count} x {pool.instance_type}{market} with {size} GB"
        items.append((label, each and each * wanted.count))
    whole = total(amount for _, amount in items)
    report.price = {"per_hour": whole, "currency": "USD"}
    heading = f"Price: {dollars(whole)}" + (
        "" if whole is None else " an hour, with disks and addresses"
    )
    report.notes.append("\n".join([heading, *(f"  {name}: {dollars(x)}" for name, x in items)]))


def monthly(amount: float | None) -> float | None:
    return amount and round(amount * HOURS_A_MONTH, 2)
