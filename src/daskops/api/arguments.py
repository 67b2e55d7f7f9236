"""From dask-cloudprovider's arguments to a spec."""

import secrets
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.config

from daskops.api import worker_options
from daskops.model.errors import InputError, did_you_mean
from daskops.model.node import DEFAULT_GROUP
from daskops.spec import layers, load
from daskops.spec.layers import Raw
from daskops.spec.schema import CLIENT

GROUP = f"workers.{DEFAULT_GROUP}"
# Arguments that are a key of the spec under another name. Later ones win.
KEYS = {
    "name": "name",
    "region": "region",
    "ami": "image",
    "instance_type": f"head.type {GROUP}.type",
    "scheduler_instance_type": "head.type",
    "worker_instance_type": f"{GROUP}.type",
    "n_workers": f"{GROUP}.count",
    "spot": f"{GROUP}.spot",
    "vpc": "network.vpc",
    "subnet_id": "network.subnet",
    "security_groups": "network.security_groups",
    "availability_zone": "network.zones",
    "allow_from": "network.allow_from",
    "filesystem_size": "volume.size",
    "key_name": "ssh.key_name",
    "enable_detailed_monitoring": "monitoring",
    "extra_bootstrap": "bootstrap",
    "idle_timeout": "idle_timeout",
    "max_lifetime": "max_lifetime",
}
LISTS = ("security_groups", "availability_zone", "allow_from", "extra_bootstrap")
OTHERS = (
    "auto_shutdown",
    "bootstrap",  # whether to install Docker, which nothing here needs
    "env_vars",
    "environment",
    "iam_instance_profile",
    "instance_tags",
    "protocol",
    "scheduler_options",
    "security",
    "spec",
    "use_private_ip",
    "volume_tags",
    "worker_class",
    "worker_options",
)
NO_DOCKER = (
    "daskops runs no containers. Pass environment='environment.yml', or leave it out to get this "
    "Python's packages."
)
REFUSED = {"docker_image": NO_DOCKER, "docker_args": NO_DOCKER}
DEFAULTS: Raw = {
    "head": {"jupyter": False},
    "dask": {"distributed.scheduler.no-workers-timeout": "2 minutes"},
}


def spec_of(arguments: Mapping[str, Any]) -> Raw:
    for name in arguments.keys() - {*KEYS, *OTHERS, *REFUSED}:
        raise InputError(
            f"EC2Cluster has no argument {name}. {did_you_mean(name, [*KEYS, *OTHERS])}"
        )
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    for name in given.keys() & REFUSED:
        raise InputError(f"{name}: {REFUSED[name]}")
    own = load.normalise(given.get("spec", {}), Path.cwd())
    groups = {} if "workers" in own else {"workers": {DEFAULT_GROUP: {"count": 0}}}
    base = {"name": f"dask-{secrets.token_hex(4)}", "environment": CLIENT, **groups, **DEFAULTS}
    raw = layers.overlay(base, own)
    for key, value in _settings(given).items():
        raw = layers.overlay(raw, layers.at(key.split("."), value))
    if "environment" in arguments and arguments["environment"] is None:
        del raw["environment"]
    return raw


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    settings = _scheduler(given.get("scheduler_options", {}))
    settings |= {"idle_timeout": "never"} if given.get("auto_shutdown") is False else {}
    for name in (name for name in KEYS if name in given):
        value = [given[name]] if name in LISTS and isinstance(given[name], str) else given[name]
        settings |= dict.fromkeys(KEYS[name].split(), value)
    if "environment" in given:
        settings["environment"] = load.environment_setting(str(given["environment"]), Path.cwd())
    if "use_private_ip" in given:
        settings["network.public_ip"] = not given["use_private_ip"]
    if profile := given.get("iam_instance_profile"):
        settings["instance_profile"] = _profile(profile)
    settings["tags"] = _tags(given.get("instance_tags", {}), given.get("volume_tags", {}))
    settings["env"] = _variables(given.get("env_vars", {}))
    _check_transport(given)
    group, config = worker_options.group(given.get("worker_class"), given.get("worker_options", {}))
    settings["dask"] |= config
    return settings | {f"{GROUP}.{key}": value for key, value in group.items()}


def _scheduler(options: Mapping[str, Any]) -> dict[str, Any]:
    """The scheduler's options are set through Dask's configuration, where they have a key."""
    known = dask.config.get("distributed.scheduler")
    named = {name.replace("_", "-"): value for name, value in options.items()}
    # Dask's own idle_timeout ends the scheduler, which supervisor would only start again.
    idle = named.pop("idle-timeout", None)
    for name in named.keys() - {key for key in known if key != "dashboard"}:
        raise InputError(
            f"scheduler_options: daskops cannot set {name}. It takes the keys of Dask's "
            f"distributed.scheduler configuration. {did_you_mean(name, known)}"
        )
    config = {f"distributed.scheduler.{name}": value for name, value in named.items()}
    seconds = f"{idle}s" if isinstance(idle, int | float) else idle
    return {"dask": config} | ({"idle_timeout": seconds} if idle else {})


def _profile(profile: Any) -> Any:
    name = profile.get("Arn") or profile.get("Name") if isinstance(profile, Mapping) else profile
    if not name:
        raise InputError("iam_instance_profile needs a Name or an Arn.")
    return name


def _tags(instance: Mapping[str, Any], volume: Mapping[str, Any]) -> dict[str, str]:
    for key in (key for key in instance.keys() & volume if instance[key] != volume[key]):
        raise InputError(
            f"volume_tags: instances and volumes share their tags, so give {key} one value."
        )
    return {key: str(value) for key, value in {**volume, **instance}.items()}


def _variables(variables: Mapping[str, Any]) -> dict[str, str]:
    for name in variables.keys() & {f"EXTRA_{kind}_PACKAGES" for kind in ("PIP", "CONDA", "APT")}:
        raise InputError(f"env_vars: {name} is read only by Dask's Docker images. {NO_DOCKER}")
    return {name: str(value) for name, value in variables.items()}


def _check_transport(given: Mapping[str, Any]) -> None:
    protocol, security = (
        given.get("protocol", "tls").removesuffix("://"),
        given.get("security", True),
    )
    if protocol not in ("tls", "tcp"):
        raise InputError(f"protocol: {protocol} is not supported. Leave it out, for TLS.")
    if not isinstance(security, bool):
        raise InputError("security: daskops makes the certificates. Use `cluster.security`.")
    if protocol == "tcp" or not security:
        warnings.warn(
            "The cluster uses TLS all the same. Client(cluster) needs no more.", stacklevel=5
        )
