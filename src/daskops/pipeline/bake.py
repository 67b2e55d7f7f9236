"""`bake`: an image that already holds a spec's software."""

import contextlib
import hashlib
from dataclasses import dataclass, replace

from daskops.converge import inventory
from daskops.converge.runner import Run
from daskops.ec2 import baked, hardware, images, tags
from daskops.ec2.account import AwsError
from daskops.environment.client import Client
from daskops.model.errors import DaskopsError, InputError
from daskops.model.node import Node
from daskops.model.observer import Observer
from daskops.pipeline import destroy, gpus, own_roles, variables
from daskops.pipeline import locking as locks
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.launching import Launcher
from daskops.pipeline.locking import Locking
from daskops.pipeline.plan import Launch
from daskops.pipeline.reach import BOOT_SECONDS, Reach
from daskops.spec.load import Request
from daskops.spec.schema import Spec
from daskops.ssh import login
from daskops.state import credentials

IMAGE_SECONDS = 2 * 3600
STOP_SECONDS = 600
ARM_BUILDER = "m7g.large"


@dataclass(frozen=True)
class Baked:
    name: str
    image_id: str
    architecture: str


def bake(request: Request, name: str, seconds: float, client: Client, observer: Observer) -> Baked:
    """The builder is a cluster of one, so `list` and `destroy` see it if this process is killed."""
    login.require_ssh()
    _check_name(request, name)
    suffix = hashlib.sha256(name.encode()).hexdigest()[:6]
    request = replace(request, flags=request.flags | {"name": f"bake-{name[:50]}-{suffix}"})
    with opened(request, observer, applying=True, exclusive=True) as cluster:
        fleet = cluster.fleet
        assert fleet
        if cluster.spec.image == name:  # an image is renewed from its base, not from itself
            earlier = baked.named(fleet.account, name, fleet.label.owner)
            base = tags.of(earlier[-1])[tags.BASE] if earlier else Spec().image
            cluster.raw = cluster.raw | {"image": base}
            cluster.spec = request.validate(cluster.raw)
        if cluster.nodes or fleet.in_doubt:
            observer.say("Removing the builder of an interrupted bake")
            _remove_builder(cluster, fleet)
        try:
            return _bake(cluster, fleet, name, seconds, client)
        finally:
            # This ends the bill first. Ctrl-C leaves it no time to wait and delete the free parts.
            _remove_builder(cluster, fleet)


def _check_name(request: Request, name: str) -> None:
    if request.validate(request.raw() | {"image": name}).instances:
        raise InputError(f"{request.path} lists existing machines, and images are for EC2.")
    if name in images.STOCK or name.startswith("ami-"):
        raise InputError(f"{name} already stands for an image. Choose another name.")


def _bake(cluster: Cluster, fleet: Fleet, name: str, seconds: float, client: Client) -> Baked:
    account, owner, say = fleet.account, fleet.label.owner, cluster.observer.say
    own_roles.read(cluster)
    machines = gpus.settle(cluster, choose_head=False)
    for machine in list(machines.values())[:1]:  # the builder needs no GPU, but its image must suit
        base = gpus.image_for(cluster.spec, machine, machine.gpus)
        cluster.amend({"image": base})
        if machine.architecture == "arm64" and "type" not in cluster.spec.head.model_fields_set:
            cluster.amend({"head": {"type": ARM_BUILDER}})
    for kind, machine in machines.items():
        gpus.check_image(kind, machine, machine.gpus, cluster.spec.image)
    wanted = Launch("head", None, tuple(cluster.spec.head.type[:1]), 1, 0)
    locking = Locking(cluster, client, relock=True)
    launcher = Launcher(cluster, fleet, (wanted,))
    ((architecture, _),) = launcher.images
    locking.lock(hardware.PLATFORMS[architecture])
    same = [
        each for each in baked.named(account, name, owner) if each["Architecture"] == architecture
    ]
    older = [each["ImageId"] for each in same]
    if older:
        cluster.observer.confirm(
            f"The image {name} exists: {older[-1]}, baked on {tags.of(same[-1])[tags.BASE]}. "
            f"Replace it with one baked on {cluster.spec.image}?"
        )

    credentials.ensure(cluster.folder)
    say(f"Launching a builder ({wanted.types[0]})")
    lifetime = int(BOOT_SECONDS + seconds + STOP_SECONDS)
    fleet.launch(launcher.call(launcher.site(), launcher.pools(wanted)[0], wanted, lifetime))
    cluster.track()
    builder = _install(cluster, locking, gpus.builder_variables(cluster.spec, machines), seconds)
    _stop(cluster, fleet, builder)

    values = {
        **cluster.spec.tags,
        tags.IMAGE: name,
        tags.OWNER: owner,
        tags.FORMAT: tags.CURRENT_FORMAT,
        tags.BASE: cluster.spec.image,
        tags.USER: builder.user,
        tags.HOLDS: locks.holds(locking.locks),
    }
    image_id = baked.create(account, builder.id, values)
    cluster.observer.step(builder.name, f"waiting for {image_id}")
    try:
        baked.wait(account, image_id, IMAGE_SECONDS)
    except BaseException:
        # Ctrl-C may leave no time for all of this, and nothing else would end a stopped builder.
        say(f"Deleting the image. If `daskops images` still lists {image_id}, it is billed.")
        with contextlib.suppress(AwsError):
            fleet.switch("terminate", [builder])
            cluster.track()
        baked.delete(account, name, owner, [image_id])
        raise
    baked.delete(account, name, owner, older)
    return Baked(name, image_id, architecture)


def _install(cluster: Cluster, locking: Locking, driver: dict[str, object], seconds: float) -> Node:
    (node,) = cluster.nodes
    with Reach(cluster, seconds) as reach:
        connection = reach.to(node)
        host = connection.host
        settings = variables.layout(host) | variables.software(host, locking, None) | driver
        roles = own_roles.unpack(cluster, cluster.folder.subfolder("runs"))
        settings["daskops_own_roles"] = [each for role, each in roles if role.bake]
        outcome = Run(
            "bake.yml",
            {node.id: inventory.entry(connection.login, settings)},
            cluster.folder.subfolder("runs"),
            seconds,
            on_role=lambda _, role: cluster.observer.step(node.name, f"role {role}"),
        ).outcomes()[node.id]
    if error := outcome.error:
        raise DaskopsError(f"The bake failed at {error.step}: {error.message}\n{error.log}".strip())
    return connection.login.node


def _stop(cluster: Cluster, fleet: Fleet, builder: Node) -> None:
    """Imaging a running machine reboots it, which would give it an identity again."""
    cluster.observer.step(builder.name, "stopping")
    refusal = fleet.switch("stop", [builder]).get(builder.id)
    if refusal or (state := fleet.settled([builder], "stopped")[0].state) != "stopped":
        raise DaskopsError(f"The builder {builder.id} did not stop: {refusal or state}")


def _remove_builder(cluster: Cluster, fleet: Fleet) -> None:
    for node in cluster.nodes:
        cluster.observer.step(node.name, "terminating")
    if left := destroy.remove_instances(cluster, fleet):
        raise DaskopsError(
            f"Could not remove {', '.join(left)}. Run `daskops destroy --name {cluster.name}`."
        )
    cluster.folder.delete()
