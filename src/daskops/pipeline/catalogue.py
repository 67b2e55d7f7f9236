"""`images` and `images delete`."""

from dataclasses import dataclass

from daskops.ec2 import baked, tags
from daskops.model.errors import DaskopsError
from daskops.model.observer import Observer
from daskops.pipeline.locate import sign_in
from daskops.spec.load import Request


@dataclass(frozen=True)
class Listed:
    name: str
    image_id: str
    architecture: str
    owner: str
    created: str
    state: str


def listing(request: Request) -> tuple[str, list[Listed]]:
    """Where it looked, and what it found."""
    account = sign_in(request.validate(request.raw()))
    return str(account), [
        Listed(
            tags.of(image)[tags.IMAGE],
            image["ImageId"],
            image["Architecture"],
            tags.of(image).get(tags.OWNER, ""),
            image["CreationDate"],
            image["State"],
        )
        for image in baked.listing(account)
    ]


def delete(request: Request, name: str, observer: Observer) -> list[str]:
    spec = request.validate(request.raw())
    account = sign_in(spec)
    owner = spec.owner or account.caller
    ids = [image["ImageId"] for image in baked.named(account, name, owner)]
    if ids:
        observer.confirm(f"This deletes {name} ({', '.join(ids)}) and its snapshots. Delete it?")
    # With no image left, this still finds the snapshots of an interrupted deletion.
    if not (deleted := baked.delete(account, name, owner, ids)):
        raise DaskopsError(f"There is no image named {name} of {owner}'s in {account}.")
    return deleted
