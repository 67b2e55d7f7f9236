"""Carrying out a plan's launches: first every look-up that can fail, then the calls."""

import contextlib
import functools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from daskops.ec2 import access, hardware, iam, images, launch, placement, tags
from daskops.ec2.account import AwsError
from daskops.ec2.launch import Pool, Site
from daskops.model.errors import InputError
from daskops.model.report import Cause
from daskops.pipeline import gpus, rivals
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.fleet import Fleet
from daskops.pipeline.plan import Launch, plan
from daskops.ssh import keys
from daskops.state import credentials

KEY_TYPES = ("ssh-rsa ", "ssh-ed25519 ")
QUOTA_ADVICE = "Ask for more in AWS's Service Quotas console, under Amazon EC2."


class Launcher:
    """Making one creates nothing, and raises InputError for whatever could not be launched."""

    def __init__(self, cluster: Cluster, fleet: Fleet, launches: tuple[Launch, ...]) -> None:
        self._cluster, self._fleet, self._launches = cluster, fleet, launches
        spec, account = cluster.spec, fleet.account
        network = spec.network
        proxied = spec.ssh.proxy_command and not (network.public_ip or spec.ssh.through_ssm)
        if (spec.ssh.jump or proxied) and not (network.allow_from or network.security_groups):
            raise InputError(
                "Through a jump host or a proxy, SSH does not come from this machine. Put the "
                "range that it does come from in `network.allow_from`."
            )
        types = {name for each in launches for name in each.types}
        self._public_key = None
        # A key that goes with a key pair need not be readable here: it may be in the agent.
        with contextlib.suppress(*([InputError] if spec.ssh.key_name else [])):
            self._public_key = spec.ssh.key and keys.public(Path(spec.ssh.key))
        if self._public_key and not (spec.ssh.key_name or self._public_key.startswith(KEY_TYPES)):
            raise InputError(f"EC2 takes only RSA and ed25519 keys, and {spec.ssh.key} is neither.")
        self._hardware = hardware.of(account, types)
        with ThreadPoolExecutor() as pool:
            subnets = pool.submit(placement.subnets, account, types, network, self._in_use())
            inside = None if network.public_ip else subnets.result()[0].cidr.partition("/")[0]
            own_groups = network.security_groups
            sources = None if own_groups else pool.submit(cluster.ssh_sources, inside)
            find = functools.cache(functools.partial(images.find, account, owner=fleet.label.owner))
            self._images = {}
            for wanted, name in ((each, name) for each in launches for name in each.types):
                machine, used = self._hardware[name], self._gpus(wanted, name)
                image = find(gpus.image_for(spec, machine, used), machine.architecture)
                gpus.check_image(name, machine, used, image.base)
                self._images[wanted.group, name] = image
            if spec.instance_profile:
                iam.check_own(account, spec.instance_profile)
            self._groups = access.own(
                account, spec.ssh.key_name, own_groups, subnets.result()[0].vpc
            )
            self._subnets, self._sources = subnets.result(), sources.result() if sources else {}
        self.images = {
            (self._hardware[name].architecture, i) for (_, name), i in self._images.items()
        }
        for wanted in launches:
            if not self.pools(wanted):
                zones = ", ".join(subnet.zone for subnet in self._subnets)
                raise InputError(f"No zone among {zones} offers {' or '.join(wanted.types)}.")
        for _, image in self.images:
            if "size" in spec.volume.model_fields_set and spec.volume.size < image.root_size:
                raise InputError(
                    f"volume.size is {spec.volume.size} GB, and {image.base} needs "
                    f"{image.root_size} GB or more."
                )

    def launch_all(self) -> dict[str | None, Cause]:
        """Launch until the spec is met. Return the cause for each group that AWS refused."""
        site = self.site()
        refusals: dict[str | None, Cause] = {}
        for wanted in self._launches:
            # Workers with no head would only cost money.
            if cause := refusals.get(None) or self._fill(site, wanted):
                refusals[wanted.group] = cause
            elif wanted.role == "head":
                ours = [n for n in self._cluster.nodes if n.id in self._fleet.launched_here]
                for head in (node for node in ours if node.role == "head"):
                    rivals.yield_to_other_head(self._cluster, head)
        return refusals

    def pools(self, wanted: Launch) -> list[Pool]:
        """Best first. Traffic between zones is slow and billed, so another type comes first."""
        in_use = self._in_use()
        subnets = sorted(
            self._subnets,
            key=lambda subnet: (
                -in_use[subnet.id],
                -sum(bool(subnet.types & set(each.types)) for each in self._launches),
                -sum(each.types[0] in subnet.types for each in self._launches),
            ),
        )
        group = self._cluster.spec.group(wanted.group)
        markets = [True, False] if wanted.spot and group.on_demand_fallback else [wanted.spot]
        return [
            Pool(name, subnet.id, spot, group.max_price if spot else None)
            for spot in markets
            for subnet in subnets
            for name in wanted.types
            if name in subnet.types
        ]

    def first_choice(self, wanted: Launch) -> tuple[Pool, str, int]:
        """The pool that a launch tries first, its zone, and each node's disk in GB."""
        pool = self.pools(wanted)[0]
        image = self._images[wanted.group, pool.instance_type]
        return pool, self._zone(pool), launch.disk_size(self._cluster.spec, image)

    def site(self) -> Site:
        """Make the key pair and security group, unless the spec names the user's own."""
        cluster, account = self._cluster, self._fleet.account
        spec, subnet = cluster.spec, self._subnets[0]
        values = self._fleet.label.values(cluster.id, spec.tags)
        key_name, extra_key = spec.ssh.key_name, None
        if self._public_key or not spec.ssh.key:
            public = self._public_key or credentials.ssh_public_key(cluster.folder)
            extra_key = (
                f"{' '.join(public.split()[:2])} {access.key_name(public, values)}"
                if key_name
                else None
            )
            key_name = key_name or access.ensure_key_pair(account, public, values)
        groups = self._groups or [access.ensure_group(account, subnet.vpc, values, self._sources)]
        return Site(spec, values, str(key_name), groups, extra_key)

    def call(
        self, site: Site, pool: Pool, wanted: Launch, builder_seconds: int | None = None
    ) -> dict[str, Any]:
        own = {
            "Name": f"{self._cluster.name}-{wanted.role}",
            tags.ROLE: wanted.role,
            tags.FIRST: str(wanted.first),
            **({tags.GROUP: wanted.group} if wanted.group else {}),
        }
        if (used := self._gpus(wanted, pool.instance_type)) and not builder_seconds:
            own[tags.GPUS] = str(used)
        image = self._images[wanted.group, pool.instance_type]
        return launch.parameters(site, pool, image, wanted.count, own, builder_seconds)

    def _gpus(self, wanted: Launch, instance_type: str) -> int:
        return gpus.in_use(self._cluster.spec, wanted.group, self._hardware[instance_type])

    def _zone(self, pool: Pool) -> str:
        return next(each.zone for each in self._subnets if each.id == pool.subnet)

    def _in_use(self) -> Counter[str]:
        return Counter(each.subnet for each in self._fleet.instances if each.node.alive)

    def _fill(self, site: Site, wanted: Launch) -> Cause | None:
        """Take what each pool has, until the group is whole."""
        self._cluster.observer.say(f"Launching {wanted}")
        pools, over_quota = self.pools(wanted), set()
        reasons: dict[str, str] = {}
        for pool in pools:
            if (pool.instance_type, pool.spot) in over_quota:
                continue
            try:
                self._drain(site, pool, wanted.group, announce=pool != pools[0])
                return None
            except AwsError as error:
                reasons.setdefault(error.code, str(error))
                if error.code in launch.OVER_QUOTA:
                    over_quota.add((pool.instance_type, pool.spot))
                    reasons["quota"] = QUOTA_ADVICE
                elif error.code not in launch.NO_CAPACITY:
                    return Cause("launch", " ".join(reasons.values()))
        if not over_quota:
            reasons["more"] = "No zone had room. Try again later, or list more types under `type`."
        return Cause("launch", " ".join(reasons.values()))

    def _drain(self, site: Site, pool: Pool, group: str | None, announce: bool) -> None:
        """Launch from one pool until nothing is lacking, or raise AWS's reason."""
        cluster, most = self._cluster, launch.BATCH
        while lacking := [
            e for e in plan(cluster.spec, cluster.nodes).launches if e.group == group
        ]:
            asked = replace(lacking[0], count=min(lacking[0].count, most))
            cluster.observer.track(cluster.name, cluster.nodes, asked.count)
            try:
                got = self._fleet.launch(self.call(site, pool, asked))
            except AwsError as error:
                if error.code not in launch.OVER_QUOTA or asked.count == 1:
                    raise
                most = asked.count // 2
                continue
            finally:
                cluster.track()
            if not got:
                raise AwsError("", "AWS accepted the launch and returned no instance.")
            if announce:
                zone = self._zone(pool)
                market = "spot" if pool.spot else "on demand"
                cluster.observer.say(
                    f"Fell back to {pool.instance_type}, {market}, in {zone} for {got}"
                )
            if got == asked.count == lacking[0].count:
                return
