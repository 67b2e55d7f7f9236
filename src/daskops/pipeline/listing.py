"""`list`: clusters on EC2, and those on existing machines that this one has set up."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from daskops.ec2 import discovery
from daskops.ec2.account import Account, AwsError
from daskops.ec2.prices import Prices
from daskops.ec2.tags import Label
from daskops.model.errors import InputError
from daskops.model.observer import Observer
from daskops.pipeline import costs
from daskops.pipeline.locate import sign_in
from daskops.spec.load import Request
from daskops.state import store

HERE = "this machine's state folder"


@dataclass(frozen=True)
class Listed:
    name: str
    nodes: int
    owner: str | None = None
    region: str | None = None
    running: int | None = None
    launched: datetime | None = None
    disk_gb: int | None = None
    cost_per_hour: float | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"launched": self.launched and self.launched.isoformat()}


@dataclass(frozen=True)
class Listing:
    where: str
    clusters: list[Listed]
    unread: dict[str, str]  # regions that could not be listed, each with the reason


def listing(request: Request, observer: Observer, all_regions: bool) -> Listing:
    spec = request.validate(request.raw())
    local = [
        Listed(each.place.name, len(each.applied()["spec"].get("instances", "1")))
        for each in store.known()
        if each.place.head
    ]
    if spec.instances and not all_regions:
        observer.say("EC2 was not asked. For its clusters, pass --region or --all-regions.")
        return Listing(HERE, local, {})
    try:
        account = sign_in(spec, "us-east-1" if all_regions else None)
    except InputError as error:
        # No AWS account is fine. Being turned away from one must not pass for no clusters.
        if not local or error.__cause__:
            raise
        observer.say(f"EC2 was not asked. {error}")
        return Listing(HERE, local, {})
    if all_regions:
        return _everywhere(account, local)
    for region in sorted({each.place.region for each in store.known()} - {"", account.region}):
        observer.say(f"This machine also set up a cluster in {region}: pass --all-regions")
    return Listing(str(account), _in_region(account) + local, {})


def _everywhere(account: Account, local: list[Listed]) -> Listing:
    found = Listing(f"any region of account {account.number}", [], {})
    with ThreadPoolExecutor(16) as pool:
        regions = discovery.regions(account)
        asked = {name: pool.submit(_in_region, account.in_region(name)) for name in regions}
    for region, answer in asked.items():
        try:
            found.clusters.extend(answer.result())
        except AwsError as error:
            found.unread[region] = str(error)
    found.clusters.extend(local)
    return found


def _in_region(account: Account) -> list[Listed]:
    prices, disks = Prices(account), discovery.disks(account)
    clusters = {Label(each.name, each.owner): each for each in discovery.clusters(account)}
    found = []
    # A volume that has outlived its cluster's instances is billed too.
    for label in {**clusters, **disks}:
        cluster, own = clusters.get(label), disks.get(label, [])
        nodes = cluster.nodes if cluster else []
        running = [node for node in nodes if node.billed]
        found.append(
            Listed(
                label.name,
                len(nodes),
                label.owner,
                account.region,
                len(running),
                cluster.launched if cluster else None,
                sum(size for _, size in own),
                costs.hourly(prices, running, cluster.zones if cluster else {}, own),
            )
        )
    return found
