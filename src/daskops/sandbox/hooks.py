"""Replacements for the parts of moto that must act on containers, or give out addresses."""

import itertools
from collections.abc import Callable
from functools import partialmethod
from ipaddress import IPv4Network
from typing import Any

from moto.ec2.exceptions import EC2ClientError, InvalidInstanceIdError
from moto.ec2.models import EC2Backend, elastic_network_interfaces
from moto.ec2.models.instances import Instance, InstanceState, Reservation
from moto.ec2.models.subnets import Subnet
from moto.ec2.responses.instances import InstanceResponse
from moto.iam.models import iam_backends

from daskops.sandbox import faults, images, network
from daskops.sandbox.machine import Machine, machines

FROM_STATES = {
    "start": ["stopped", "pending", "running"],
    "stop": ["running", "stopping", "stopped"],
    "reboot": ["running"],
}

launches: dict[tuple[str, str, str], Reservation] = {}
_asked: dict[str, int] = {}


def replaces(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Mark a function for a method's place. It gets the original as its second argument."""

    def mark(function: Callable[..., Any]) -> None:
        _replacements.append((owner, name, partialmethod(function, getattr(owner, name))))

    return mark


def install(assign: Callable[[Any, str, Any], None] = setattr) -> None:
    for replacement in _replacements:
        assign(*replacement)


# moto's own public addresses belong to real hosts.
_public_addresses = itertools.cycle(network.PUBLIC.hosts())
_replacements: list[tuple[Any, str, Any]] = [
    (elastic_network_interfaces, "random_public_ip", lambda: str(next(_public_addresses)))
]


@replaces(EC2Backend, "create_vpc")
def create_vpc(self: EC2Backend, original: Any, cidr_block: str, *args: Any, **options: Any) -> Any:
    default = options.get("is_default")
    return original(self, str(network.PRIVATE) if default else cidr_block, *args, **options)


@replaces(Subnet, "get_available_subnet_ip")
def next_private_address(self: Subnet, original: Any, instance: Instance) -> str:
    # Every region and VPC shares one bridge, so addresses must be unique across them.
    taken = {m.container.private_address for m in machines.values()}
    while (address := original(self, instance)) in taken:
        pass
    return str(address)


@replaces(InstanceResponse, "run_instances")
def launch_request(self: InstanceResponse, original: Any) -> Any:
    # moto reads only MinCount, and hands the backend no other count.
    _asked["least"], self.params["MinCount"] = int(self.params["MinCount"]), self.params["MaxCount"]
    # moto gives the profile to the first instance alone, and to it again when a call is repeated.
    profile = self.params.pop("IamInstanceProfile", {})
    name = profile.get("Name") or profile.get("Arn", "").rpartition("/")[2]
    if name and name not in iam_backends[self.current_account]["global"].instance_profiles:
        raise EC2ClientError("InvalidParameterValue", f"Invalid IAM Instance Profile name {name}")
    reply = original(self)
    for instance in reply.result.instances if name else ():
        if instance.id not in self.ec2_backend.iam_instance_profile_associations:
            self.ec2_backend.associate_iam_instance_profile(instance.id, name)
    return reply


@replaces(EC2Backend, "associate_iam_instance_profile")
def associate(self: EC2Backend, original: Any, instance_id: str, *args: Any, **options: Any) -> Any:
    association = original(self, instance_id, *args, **options)
    machines[instance_id].assume(association.iam_instance_profile.name)
    return association


@replaces(EC2Backend, "run_instances")
def launch(
    self: EC2Backend, original: Any, image_id: str, count: int, *args: Any, **options: Any
) -> Any:
    token = (self.account_id, self.region_name, options.get("client_token", ""))
    least = _asked.pop("least", count)
    if token in launches:
        if all(each.state == "terminated" for each in launches[token].instances):
            raise EC2ClientError("IdempotentInstanceTerminated", "That launch is terminated.")
        return launches[token]
    self.describe_images(ami_ids=[image_id])
    zone = _place(self, options)
    key_name = options.get("key_name")
    keys = self.describe_key_pairs([key_name]) if key_name else []
    trouble = faults.by_account[self.account_id]
    market = options.get("instance_market_options") or "on-demand"
    running = [each for each in self.all_instances() if each.state in ("pending", "running")]
    count = trouble.grant(least, count, options["instance_type"], zone, market, running)
    reservation = original(self, image_id, count, *args, **options)
    if token[2] not in ("", "ABCDE"):  # what moto fills in for a missing token
        launches[token] = reservation
    for instance in reservation.instances:
        machines[instance.id] = Machine(instance)
        instance.instance_lifecycle = instance.lifecycle  # the name that replies are made from
        trouble.befall(machines[instance.id])
        machines[instance.id].launch([_public_key(key) for key in keys])
    return reservation


@replaces(EC2Backend, "describe_instances")
def listing(self: EC2Backend, original: Any, filters: Any = None) -> list[Reservation]:
    hides = faults.by_account[self.account_id].hides
    found = original(self, filters)
    return [each for each in found if not any(hides(i.id) for i in each.instances)]


@replaces(EC2Backend, "get_reservations_by_instance_ids")
def by_id(self: EC2Backend, original: Any, instance_ids: list[str], **options: Any) -> Any:
    _require_known(self, instance_ids)
    return original(self, instance_ids, **options)


def _require_known(backend: EC2Backend, instance_ids: list[str]) -> None:
    for instance_id in filter(faults.by_account[backend.account_id].hides, instance_ids):
        raise InvalidInstanceIdError(instance_id)


def _public_key(key: Any) -> str:
    material = key.material_public
    kind, body = (material.decode() if isinstance(material, bytes) else material).split()[:2]
    return f"{kind} {body} {key.key_name}"


def _place(backend: EC2Backend, options: dict[str, Any]) -> str:
    """Put the launch in a subnet of the sandbox's range, and return its zone.

    With no subnet, moto invents an address.
    """
    nics = options.get("nics") or []
    subnet_id = options.get("subnet_id") or next((n.get("SubnetId") for n in nics), None)
    if not subnet_id:
        zone = options.get("placement") or f"{backend.region_name}a"
        subnet_id = options["subnet_id"] = backend.get_default_subnets()[zone].id
    subnet = backend.get_subnet(subnet_id)
    if not IPv4Network(subnet.cidr_block).subnet_of(network.PRIVATE):
        message = f"The sandbox launches only into subnets within {network.PRIVATE}"
        raise EC2ClientError("InvalidParameterValue", message)
    return str(subnet.availability_zone)


def _forward(action: Callable[[Machine], None]) -> Callable[..., Any]:
    def method(
        self: EC2Backend, original: Any, instance_ids: list[str]
    ) -> list[tuple[Instance, InstanceState]]:
        _require_known(self, instance_ids)
        before = [(each, each.instance_state) for each in map(self.get_instance, instance_ids)]
        if action is Machine.stop and any(each.lifecycle for each, _ in before):
            raise EC2ClientError("UnsupportedOperation", "A one-time spot instance cannot stop.")
        for each, _ in before:
            if each.state not in FROM_STATES.get(action.__name__, [each.state]):
                raise EC2ClientError("IncorrectInstanceState", f"{each.id} is {each.state}.")
        for instance_id in instance_ids:
            action(machines[instance_id])
        return before

    return method


for _action in (Machine.start, Machine.stop, Machine.reboot, Machine.terminate):
    replaces(EC2Backend, f"{_action.__name__}_instances")(_forward(_action))


@replaces(EC2Backend, "delete_security_group")
def delete_group(
    self: EC2Backend, original: Any, name: str | None = None, group_id: str | None = None
) -> Any:
    for instance in self.all_instances():
        used = {group.id for group in instance.nics[0].group_set}
        if instance.state != "terminated" and group_id in used:
            message = f"resource {group_id} has a dependent object"
            raise EC2ClientError("DependencyViolation", message)
    return original(self, name, group_id)


@replaces(EC2Backend, "create_image")
def create_image(
    self: EC2Backend,
    original: Any,
    instance_id: str,
    name: str,
    description: str,
    tag_specifications: list[dict[str, Any]],
) -> Any:
    if any(each.name == name and each.owner_id == self.account_id for each in self.amis.values()):
        raise EC2ClientError("InvalidAMIName.Duplicate", f"AMI name {name} is already in use")
    on_image = [each for each in tag_specifications if each["ResourceType"] != "snapshot"]
    image = original(self, instance_id, name, description, on_image)
    for each in tag_specifications:
        if each not in on_image:  # moto cannot tag the snapshot
            image.ebs_snapshot.add_tags({tag["Key"]: tag["Value"] for tag in each["Tags"]})
    images.users[image.id] = images.users.get(image.instance.image_id)
    image.state, image.source_image_id = "pending", image.instance.image_id
    image.root_device_name, image.root_device_type = image.instance.root_device_name, "ebs"

    def finish(worked: bool) -> None:
        image.state = "available" if worked else "failed"

    machines[instance_id].capture(image.id, finish)
    return image
