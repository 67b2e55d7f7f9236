"""The cluster's record: kept in the state folder, and copied on the head."""

import json
from collections.abc import Sequence

import yaml

from daskops.model.errors import DaskopsError
from daskops.pipeline.cluster import Cluster
from daskops.spec import layers, load
from daskops.ssh.connection import Connection
from daskops.state import credentials, store

ACCESS = ("ssh", "owner", "region")
LOCAL_KEYS = (*ACCESS, "environment", "packages", "instances")
READ = """\
import json, pathlib, sys
paths = [pathlib.Path(sys.argv[1], name) for name in sys.argv[2:]]
print(json.dumps({path.name: path.read_text() for path in paths if path.exists()}))
"""


def read_files(node: Connection, folder: str, names: list[str]) -> dict[str, str]:
    """Those of the named files that the node has."""
    command = node.as_service([node.host.python, "-IS", "-", folder, *names])
    found: dict[str, str] = json.loads(node.run(command, READ.encode()).splitlines()[-1])
    return found


def is_behind(cluster: Cluster, head: Connection) -> bool:
    return head.host.cluster_id == cluster.id and head.host.revision > revision(cluster)


def adopt(cluster: Cluster, head: Connection) -> None:
    """Take from the head whatever this machine's record lacks, or has fallen behind on."""
    host = head.host
    if cluster.applied and is_behind(cluster, head):
        _catch_up(cluster, head)
    lacking = [name for name in store.RECORD if cluster.folder.read(name) is None]
    if not lacking or host.cluster_name != cluster.name or cluster.id not in ("", host.cluster_id):
        return
    if cluster.fleet and host.cluster_id not in cluster.fleet.cluster_ids:
        return  # it came with the image
    if found := read_files(head, f"{host.node_dir}/record", [*lacking, store.ROLES]):
        # The locks lie beside the packages, where they are written once the build has worked.
        found |= read_files(head, f"{host.prefix}/share", [store.LOCKS])
        if store.APPLIED in found:
            found[store.APPLIED] = _as_seen_from_here(cluster, json.loads(found[store.APPLIED]))
        for name in sorted(found, key=lambda name: name == store.APPLIED):
            cluster.folder.write(name, found[name])
        cluster.observer.say(f"Took the record of {cluster.name} from its head")
        cluster.read_spec()


def _as_seen_from_here(cluster: Cluster, applied: layers.Raw) -> str:
    """How this machine got in is remembered, and a key that its file never had is no deletion."""
    file = cluster.request.file
    if applied.get("path") != str(cluster.request.path.absolute()):
        applied["file"] = layers.within(applied["file"], file.data if file else {})
    # Another machine's key is not here, and its proxy command must not run here.
    ssh = {k: v for k, v in applied["spec"].get("ssh", {}).items() if k in ("user", "key_name")}
    access: layers.Raw = {key: cluster.raw[key] for key in ACCESS if key in cluster.raw}
    spec = layers.overlay(
        applied["spec"] | ({"ssh": ssh} if "ssh" in applied["spec"] else {}), access
    )
    fleet = cluster.fleet
    applied.pop("attached", None)
    if fleet and fleet.label.owner != fleet.account.caller:
        applied["attached"] = True
    return store.dump(applied | {"spec": spec})


def _catch_up(cluster: Cluster, head: Connection) -> None:
    """Another machine has changed the cluster. Paths and passwords stay this machine's own."""
    folder, host = cluster.folder, head.host
    names = [
        store.APPLIED,
        store.VARIABLES,
        store.ROLES,
        store.CA,
        store.CERTIFICATE,
        store.TLS_KEY,
    ]
    found = read_files(head, f"{host.node_dir}/record", names)
    found |= read_files(head, f"{host.prefix}/share", [store.LOCKS])
    ours, theirs = folder.load(store.APPLIED), json.loads(found.pop(store.APPLIED))
    spec = {key: value for key, value in theirs["spec"].items() if key not in ACCESS}
    spec |= {key: ours["spec"][key] for key in LOCAL_KEYS if key in ours["spec"]}
    for name, text in found.items():
        folder.write(name, text)
    folder.path(store.RUNNING).unlink(missing_ok=True)
    folder.save(store.APPLIED, ours | {"spec": spec, "revision": host.revision})
    cluster.observer.say(f"{cluster.name} was changed from another machine. Took its spec.")
    cluster.read_spec()


def revision(cluster: Cluster) -> int:
    """How many times the spec has changed."""
    return int(cluster.folder.applied().get("revision", 0))


def advance(cluster: Cluster) -> None:
    """Mark a change that the spec does not show, such as new locks."""
    if applied := cluster.folder.load(store.APPLIED):
        cluster.folder.save(store.APPLIED, applied | {"revision": revision(cluster) + 1})


def removed(cluster: Cluster) -> list[str]:
    """The latest instances to have been taken out of the count."""
    return list(cluster.folder.applied().get("removed", []))


def require(cluster: Cluster) -> None:
    if any(cluster.folder.read(name) is None for name in store.RECORD):
        raise DaskopsError(f"{cluster.name} is not set up yet. Run `daskops up`.")


def document(cluster: Cluster, leaving: Sequence[str] = ()) -> str:
    """The spec as it is about to be applied, with the file that later edits are compared to."""
    file = cluster.request.file
    before = cluster.folder.applied()
    source: layers.Raw = {"file": cluster.seen, "path": str(file.path.absolute())} if file else {}
    old = before["spec"]
    changed = any(old.get(k) != cluster.raw.get(k) for k in {*old, *cluster.raw} - {*LOCAL_KEYS})
    number = revision(cluster) + changed
    source |= {"removed": [*removed(cluster), *leaving][-500:]} if leaving else {}
    return store.dump(before | source | {"spec": cluster.raw, "revision": number})


def commit(cluster: Cluster, leaving: Sequence[str] = ()) -> None:
    if cluster.fleet and cluster.fleet.cluster_ids and not cluster.id:
        cluster.folder.write(store.ID, min(cluster.fleet.cluster_ids) + "\n")
    credentials.ensure(cluster.folder)
    roles = store.dump({"roles": cluster.roles})
    if (cluster.folder.read(store.ROLES) or store.dump({"roles": {}})) != roles:
        cluster.folder.write(store.ROLES, roles)
        advance(cluster)
    cluster.folder.write(store.APPLIED, document(cluster, leaving))
    if cluster.spec.instances:
        # `destroy` also cleans machines that have since been taken off the list.
        every = {
            f"{m.ip}:{m.port}": m.model_dump(exclude_unset=True) for m in cluster.spec.instances
        }
        earlier = (cluster.folder.load(store.MACHINES) or {}).get("machines", {})
        cluster.folder.save(store.MACHINES, {"machines": earlier | every})


def for_head(cluster: Cluster, variables: dict[str, str] | None = None) -> dict[str, str]:
    """An image made from the head must not hold an index's password, so its copy has none."""
    files = {name: cluster.folder.read(name) or "" for name in store.RECORD}
    applied = document(cluster)
    if cluster.roles:
        files[store.ROLES] = store.dump({"roles": cluster.roles})
    if variables is not None:
        files[store.VARIABLES] = store.dump({"variables": variables})
    return files | {
        store.APPLIED: layers.without_credentials(applied),
        store.REVISION: str(json.loads(applied)["revision"]),
    }


def write_file(cluster: Cluster) -> None:
    """Write cluster.yaml if there is none, so that later commands need no flags."""
    spec, request = cluster.spec, cluster.request
    if request.file or not (cluster.fleet or spec.local):
        return
    groups = {name: {"count": g.count, "type": _brief(g.type)} for name, g in spec.workers.items()}
    base: layers.Raw = {"name": spec.name}
    if cluster.fleet:
        head = {"type": _brief(spec.head.type)}
        base |= {"region": cluster.fleet.account.region, "head": head, "workers": groups}
    text = yaml.safe_dump(layers.overlay(base, cluster.raw), sort_keys=False, allow_unicode=True)
    try:
        with request.path.open("x", encoding="utf-8") as file:
            file.write(f"# Edit this file, then run `daskops up`.\n{text}")
    except OSError as error:
        cluster.observer.say(f"Could not write {request.path}: {error.strerror}")
        return
    cluster.observer.say(f"Wrote {request.path}")
    cluster.request, roles = load.request(request.path, request.flags), cluster.roles
    cluster.read_spec()
    cluster.roles = roles


def _brief(types: list[str]) -> str | list[str]:
    return types if types[1:] else types[0]
