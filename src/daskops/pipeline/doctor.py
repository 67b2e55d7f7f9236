"""`doctor`: whether this machine and this account can run the spec. It creates nothing."""

import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from daskops.ec2 import access, discovery, hardware, images, launch, limits, placement
from daskops.ec2.account import Account
from daskops.ec2.tags import Label
from daskops.model.errors import DaskopsError
from daskops.model.observer import Observer
from daskops.pipeline import gpus
from daskops.pipeline.cluster import Cluster, opened
from daskops.pipeline.launching import QUOTA_ADVICE
from daskops.pipeline.locate import locate
from daskops.pipeline.plan import plan
from daskops.spec.load import Request
from daskops.spec.schema import S3, Spec
from daskops.ssh import keys, login
from daskops.state import credentials

Verdict = Literal["ok", "failed", "unknown"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Verdict
    message: str


def examine(request: Request) -> Iterator[Check]:
    spec = request.validate(request.raw())
    yield _attempt("ssh", lambda: _ssh(spec))
    if spec.instances:
        return
    yield (signed_in := _attempt("credentials", lambda: _credentials(request)))
    if signed_in.status != "ok":
        return
    account = locate(request)[1]
    if account is None:
        return
    if spec.network.public_ip and not (spec.network.allow_from or spec.network.security_groups):
        yield _attempt("address", lambda: f"SSH will be opened to {access.caller_address()}")
    yield (permitted := _attempt("permissions", lambda: _permissions(account, spec)))
    try:
        with opened(request, Observer(), applying=True) as cluster:
            gpus.settle(cluster)
            yield from _quotas(account, cluster)
    except DaskopsError as error:
        yield Check("quota", "failed" if permitted.status == "ok" else "unknown", str(error))


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except DaskopsError as error:
        return Check(name, "failed", str(error))


def _ssh(spec: Spec) -> str:
    if spec.local:
        return "not needed on this machine"
    login.require_ssh()
    for key in filter(None, {spec.ssh.key, *(each.keypair for each in spec.instances or [])}):
        keys.check(Path(key))
    return subprocess.run(["ssh", "-V"], capture_output=True, text=True, check=False).stderr.strip()


def _credentials(request: Request) -> str:
    account = locate(request)[1]
    return f"{account.caller}, in {account}" if account else "not needed"


def _permissions(account: Account, spec: Spec) -> str:
    if not (denied := limits.denied_looks(account)):
        kind = spec.head.type[0]
        architecture = hardware.of(account, [kind])[kind].architecture
        subnets = placement.subnets(account, [kind], spec.network)
        subnet = max(subnets, key=lambda each: kind in each.types)
        image = images.find(account, spec.image, architecture, spec.owner or account.caller)
        values = Label(spec.name, spec.owner or account.caller).values("doctor", spec.tags)
        groups = access.own(account, spec.ssh.key_name, spec.network.security_groups, subnet.vpc)
        # The role that `s3:` asks for does not exist yet.
        site = launch.Site(spec.model_copy(update={"s3": S3()}), values, "", groups)
        call = launch.parameters(site, launch.Pool(kind, subnet.id), image, 1, {})
        del call["KeyName"]
        key = None if spec.ssh.key_name else credentials.unused_key()
        denied = limits.denied_creations(account, call, values, None if groups else subnet.vpc, key)
    if denied:
        raise DaskopsError(f"not allowed: {', '.join(denied)}. `daskops iam-policy` has them all.")
    return "a cluster can be listed and launched. Stopping and terminating cannot be tried ahead."


def _quotas(account: Account, cluster: Cluster) -> Iterator[Check]:
    wanted: Counter[tuple[str, bool]] = Counter()
    for each in plan(cluster.spec, cluster.nodes).launches:
        wanted[each.types[0], each.spot] += each.count
    wanted.update((str(node.instance_type), node.spot) for node in cluster.nodes if node.off)
    running = discovery.running_types(account)
    if not wanted:
        yield Check("quota", "ok", "every node of the spec is running")
        return
    quotas = {each: limits.quota_of(*each) for each in wanted | running}
    sizes = hardware.of(account, {kind for (kind, _), quota in quotas.items() if quota})

    def vcpus(instances: Counter[tuple[str, bool]], quota: limits.Quota) -> int:
        return sum(
            sizes[each[0]].vcpus * n for each, n in instances.items() if quotas[each] == quota
        )

    for quota in dict.fromkeys(filter(None, map(quotas.get, wanted))):
        needed, used = vcpus(wanted, quota), vcpus(running, quota)
        allowed = limits.allowed_vcpus(account, quota)
        text = f"{quota[0]} instances, {'spot' if quota[1] else 'on demand'}: {needed} vCPUs needed"
        if allowed is None:
            yield Check("quota", "unknown", f"{text}, and AWS did not say how many are allowed")
        elif needed + used > allowed:
            yield Check(
                "quota", "failed", f"{text}, {used} in use, {allowed} allowed. {QUOTA_ADVICE}"
            )
        else:
            yield Check("quota", "ok", f"{text}, {used} in use, {allowed} allowed")
