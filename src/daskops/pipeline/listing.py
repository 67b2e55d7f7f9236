"""`list`: the region's clusters, and those on existing machines that this one has set up."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from daskops.ec2 import discovery
from daskops.model.errors import InputError
from daskops.model.observer import Observer
from daskops.pipeline.locate import sign_in
from daskops.spec.load import Request
from daskops.state import store


@dataclass(frozen=True)
class Listed:
    name: str
    nodes: int
    owner: str | None = None
    region: str | None = None
    running: int | None = None
    launched: datetime | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"launched": self.launched and self.launched.isoformat()}


def listing(request: Request, observer: Observer) -> tuple[str, list[Listed]]:
    """Where it looked, and what it found."""
    spec = request.validate(request.raw())
    local = [
        Listed(each.place.name, len(each.load(store.APPLIED)["spec"]["instances"]))
        for each in store.known()
        if each.place.head
    ]
    if spec.instances:
        observer.say(f"{request.path} lists existing machines. For EC2's clusters, pass --region.")
        return "this machine's state folder", local
    try:
        account = sign_in(spec)
    except InputError as error:
        # No AWS account is fine. Being turned away from one must not pass for no clusters.
        if not local or error.__cause__:
            raise
        observer.say(f"EC2 was not asked. {error}")
        return "this machine's state folder", local
    launched = [
        Listed(
            each.name,
            len(each.nodes),
            each.owner,
            account.region,
            sum(node.billed for node in each.nodes),
            each.launched,
        )
        for each in discovery.clusters(account)
    ]
    elsewhere = {each.place.region for each in store.known()} - {"", account.region}
    for region in sorted(elsewhere):
        observer.say(f"This machine also set up a cluster in {region}: pass --region {region}")
    return str(account), launched + local
