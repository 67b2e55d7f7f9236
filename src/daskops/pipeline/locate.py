"""Which cluster a request means: in which account and region, or on which machines."""

from daskops.ec2 import account
from daskops.model.errors import InputError
from daskops.spec.load import Request
from daskops.spec.schema import Spec
from daskops.state import store
from daskops.state.store import Place, Store

LOCAL = "local"
IDENTITY = ("name", "region", "owner")


def sign_in(spec: Spec, any_region: str | None = None) -> account.Account:
    regions = {each.place.region for each in store.known(spec.name)} - {""}
    return account.connect(spec.region, regions.pop() if len(regions) == 1 else any_region)


def locate(request: Request, changing: bool = False) -> tuple[Store, account.Account | None]:
    """A command that is `changing` a colleague's cluster has to name its owner."""
    spec = request.validate(request.raw())
    if spec.local:
        return Store(Place(spec.name, head=LOCAL)), None
    if spec.instances:
        head = spec.instances[0]
        return Store(Place(spec.name, head=f"{head.ip}:{head.port}")), None
    known = store.known(spec.name)
    if "local" in request.raw() or "region" in request.flags:
        known = [each for each in known if each.place.head != LOCAL]
    if [each.place.head for each in known] == [LOCAL]:  # `--local` holds, as other flags do
        return known[0], None
    if any(each.place.head == LOCAL for each in known):
        raise InputError(
            f"{spec.name} is on this machine and elsewhere. Pass --local or --no-local."
        )
    if request.file is None and spec.region is None and any(each.place.head for each in known):
        if len(known) > 1:
            raise InputError(f"Several clusters are named {spec.name}. Pass --file or --region.")
        return known[0], None
    where = sign_in(spec)
    here = [each for each in known if _same_account(each.place, where.number, where.service)]
    if len(here) == 1:  # a region or owner that it was given holds until another is given
        stored = here[0].applied()
        applied, theirs = stored["spec"], here[0].place.owner
        if changing and stored.get("attached") and spec.owner is None and theirs != where.caller:
            raise InputError(
                f"The {spec.name} that this machine knows is {theirs}'s. Pass --owner {theirs} to "
                f"mean it, or --owner {where.caller} for your own."
            )
        remembered = {key: getattr(spec, key) or applied.get(key) for key in ("region", "owner")}
        spec = spec.model_copy(update=remembered)
        where = where if spec.region in (None, where.region) else sign_in(spec)
    owner = spec.owner or where.caller
    return Store(Place(spec.name, where.region, where.number, owner, where.service)), where


def left_behind(request: Request, folder: Store) -> Place | None:
    """The cluster that this file described until its name, region or owner was edited."""
    if request.file is None:
        return None
    for each in store.known():
        applied = each.applied()
        edited = any(applied["file"].get(key) != request.file.data.get(key) for key in IDENTITY)
        same_file = applied.get("path") == str(request.path.absolute())
        same_account = _same_account(each.place, folder.place.account, folder.place.endpoint)
        if each.place != folder.place and same_file and same_account and edited:
            return each.place
    return None


def _same_account(place: Place, number: str, service: str) -> bool:
    return (place.account, place.endpoint) == (number, service)
