"""The roles' variables for one node."""

from collections.abc import Mapping
from typing import Any

from daskops.converge import content, inventory
from daskops.converge.inventory import Entry
from daskops.model.node import Host, Node
from daskops.pipeline import record, services
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.locking import Locking
from daskops.spec import layers
from daskops.spec.schema import Group, Spec
from daskops.ssh.connection import Connection
from daskops.state import store


def worker_names(spec: Spec, node: Node) -> list[str]:
    """The names under which a node's workers register. The head works only if it is alone."""
    if node.role == "head" and len(spec.instances or []) != 1:
        return []
    processes = node.gpus or spec.group(node.group).nprocs
    return [node.id] if processes == 1 else [f"{node.id}-{i}" for i in range(processes)]


def layout(host: Host) -> dict[str, Any]:
    """Where daskops lives on a machine, and how it may act there."""
    return {
        "ansible_python_interpreter": host.python,
        "ansible_become_method": host.become or "sudo",
        "daskops_become": host.become is not None,
        "daskops_prefix": host.prefix,
        "daskops_node_dir": host.node_dir,
        "daskops_user": host.service_user,
        "daskops_workdir": host.workdir,
        "daskops_address": host.address,
        "system_login_user": host.login,
        "system_systemd": host.boot == "systemd",
        "system_needrestart": host.needrestart,
        "supervisor_boot": host.boot,
    }


def software(host: Host, locking: Locking, source: Host | None) -> dict[str, Any]:
    """What to install, and whether to build it or copy it from `source`."""
    lock = locking.lock(host.platform)
    common = {"conda_id": lock.id, "supervisor_wheel": lock.tools["supervisor"].model_dump()}
    if source:
        return common | {"daskops_source": source.address}
    return common | locking.for_builder(host.platform)


def entry(
    cluster: Cluster,
    locking: Locking,
    connection: Connection,
    head: Host,
    source: Host | None,
    seconds: float,
    more: Mapping[str, Any],
) -> Entry:
    spec, folder = cluster.spec, cluster.folder
    node, host = connection.login.node, connection.host
    group = spec.group(node.group)
    variables = {
        **layout(host),
        **software(host, locking, source),
        "daskops_instance_id": node.id if cluster.fleet else "",
        "daskops_wait": int(seconds),
        "system_inherited_keys": cluster.fleet is not None and spec.image.startswith("ami-"),
        "system_cluster_id": cluster.id,
        "cluster_name": cluster.name,
        "cluster_id": cluster.id,
        "cluster_service_files": content.service_files(),
        "daskops_head_address": head.address,
        "cluster_certificates": {
            name: folder.read(name) or "" for name in (store.CA, store.CERTIFICATE, store.TLS_KEY)
        },
        "cluster_environment": locking.variables | spec.env,
        # Dask reads dotted keys in code, but not in its files.
        "cluster_dask_config": layers.nested(spec.dask),
        "conda_head_packages": node.role == "head" and spec.head.jupyter,
        "dask_worker_names": worker_names(spec, node),
        "dask_worker_threads": group.nthreads
        or (1 if node.gpus else max(host.cores // group.nprocs, 1)),
        "dask_worker_arguments": arguments(group, gpu=node.gpus > 0),
        "daskops_scheduler_port": spec.ports.scheduler,
        "daskops_share_port": spec.ports.share,
        "dask_scheduler_dashboard_port": spec.ports.dashboard,
        "jupyter_port": spec.ports.jupyter,
        "watchdog_jupyter_port": spec.ports.jupyter,
        "daskops_gpus": node.gpus,
        "gpu_driver_modules": spec.gpu.modules,
        "gpu_driver_cuda": spec.gpu.cuda or "",
        "gpu_driver_may_reboot": cluster.fleet is not None,
        "system_commands": spec.bootstrap,
        "watchdog_name": node.name,
        "watchdog_idle_timeout": spec.idle_timeout or 0,
        "watchdog_max_lifetime": spec.max_lifetime or 0,
        "watchdog_spot": node.spot,
        "watchdog_retire_script": services.agent_script("retire").decode() if node.spot else "",
    }
    if node.role == "head":
        variables |= {
            "cluster_record": record.for_head(cluster, locking.variables),
            "jupyter_enabled": spec.head.jupyter,
            "jupyter_token": (folder.read(store.TOKEN) or "").strip(),
        }
    return inventory.entry(connection.login, {**variables, **more})


def arguments(group: Group, gpu: bool) -> list[str]:
    amounts = ({"GPU": 1} if gpu else {}) | group.resources
    resources = [f"{name}={amount}" for name, amount in amounts.items()]
    resources += [group.options["resources"]] if "resources" in group.options else []
    options = group.options | ({"resources": ",".join(resources)} if resources else {})
    return [_argument(name, value) for name, value in sorted(options.items())]


def _argument(name: str, value: str) -> str:
    if value.lower() == "false":
        return f"--dis{name[2:]}" if name.startswith("enable-") else f"--no-{name}"
    return f"--{name}" if value.lower() == "true" else f"--{name}={value}"
