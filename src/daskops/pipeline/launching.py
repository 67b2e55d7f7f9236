"""Carrying out a plan's launches: first every look-up that can fail, then the calls."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from daskops.ec2 import access, images, launch, placement, tags
from daskops.ec2.account import AwsError
from daskops.ec2.launch import Site
from daskops.model.errors import InputError
from daskops.model.report import Cause
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.plan import Launch, plan
from daskops.ssh import login
from daskops.state import credentials


class Launcher:
    """Making one creates nothing, and raises InputError for whatever could not be launched."""

    def __init__(self, cluster: Cluster, fleet: Fleet, launches: tuple[Launch, ...]) -> None:
        self._cluster, self._fleet = cluster, fleet
        spec, account = cluster.spec, fleet.account
        network = spec.network
        indirect = spec.ssh.jump or not (network.public_ip or spec.ssh.proxy_command)
        if indirect and not (network.allow_from or network.security_groups):
            raise InputError(
                "With a jump host or no public addresses, SSH does not come from this machine's "
                "public address. Put the range that it does come from in `network.allow_from`."
            )
        types = {each.type for each in launches}
        # A cluster stays in one subnet: traffic between zones is slower, and is billed.
        in_use = next((each.subnet for each in fleet.instances if each.node.alive), None)
        own_key = spec.ssh.key and not spec.ssh.key_name
        self._public_key = login.public_key(Path(str(spec.ssh.key))) if own_key else None
        with ThreadPoolExecutor() as pool:
            own_groups = spec.network.security_groups
            sources = pool.submit(dict if own_groups else cluster.ssh_sources)
            subnets = pool.submit(placement.subnets, account, types, in_use or spec.network.subnet)
            self._architectures = placement.architectures(account, types)
            self.images = {
                kind: images.find(account, spec.image, kind, fleet.label.owner)
                for kind in set(self._architectures.values())
            }
            access.check_own(account, spec.ssh.key_name, own_groups)
            self._subnets, self._sources = subnets.result(), sources.result()
        for image in self.images.values():
            if "size" in spec.volume.model_fields_set and spec.volume.size < image.root_size:
                raise InputError(
                    f"volume.size is {spec.volume.size} GB, and {spec.image} needs "
                    f"{image.root_size} GB or more."
                )

    def launch_all(self) -> dict[str | None, Cause]:
        """Launch until the spec is met. Return the cause for each group that AWS refused."""
        cluster, site = self._cluster, self.site()
        refusals: dict[str | None, Cause] = {}
        while lacking := [
            each
            for each in plan(cluster.spec, cluster.nodes).launches
            if each.group not in refusals
        ]:
            try:
                site = self._launch(site, lacking[0])
            except AwsError as error:
                cause = Cause("launch", str(error))
                # Workers with no head would only cost money.
                refusals |= {each.group: cause for each in lacking[: 1 if cluster.head else None]}
            finally:
                cluster.track()
        return refusals

    def site(self) -> Site:
        """Make the key pair and security group, unless the spec names the user's own."""
        cluster, account = self._cluster, self._fleet.account
        spec, subnet = cluster.spec, self._subnets[0]
        values = self._fleet.label.values(cluster.id, spec.tags)
        key_name = spec.ssh.key_name or access.ensure_key_pair(
            account, self._public_key or credentials.ssh_public_key(cluster.folder), values
        )
        groups = spec.network.security_groups or [
            access.ensure_group(account, subnet.vpc, values, self._sources)
        ]
        return Site(spec, values, key_name, groups, subnet.id)

    def call(self, site: Site, wanted: Launch) -> dict[str, Any]:
        own = {
            "Name": f"{self._cluster.name}-{wanted.role}",
            tags.ROLE: wanted.role,
            tags.FIRST: str(wanted.first),
            **({tags.GROUP: wanted.group} if wanted.group else {}),
        }
        image = self.images[self._architectures[wanted.type]]
        return launch.parameters(site, image, wanted.type, wanted.count, own)

    def _launch(self, site: Site, wanted: Launch) -> Site:
        """The first launch tries each zone in turn, and the rest follow it."""
        self._cluster.observer.say(f"Launching {wanted}")
        subnets = [site.subnet] if self._fleet.nodes else [each.id for each in self._subnets]
        for subnet in subnets:
            site = replace(site, subnet=subnet)
            try:
                if not self._fleet.launch(self.call(site, wanted)):
                    raise AwsError("", "AWS accepted the launch and returned no instance.")
                break
            except AwsError as error:
                if subnet == subnets[-1] or error.code not in launch.TRY_ANOTHER_ZONE:
                    raise
        return site
