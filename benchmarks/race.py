"""daskops and its peers on the same kind of hosts, each until a task has run on every worker.

Usage: python benchmarks/race.py ENVIRONMENT.yml NODES[,NODES] [TOOL...]
"""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import mirror
from clock import Time, settle, timed
from peers import tools
from peers.recipe import HOME, Site
from support.cli import Cli
from support.cloud import Cloud

MIRRORS = {"conda_mirror": mirror.CONDA, "pypi_index": mirror.PYPI}
BARE = "bare hosts to ready"
DAMAGE = "systemctl stop {unit}; rm {folder}/dask.yaml"


class Daskops:
    damage = DAMAGE.format(unit="daskops", folder="/opt/daskops/node/etc")

    def __init__(self, site: Site, environment: str) -> None:
        self.site, self.cli = site, Cli(site.folder)
        self.cli.write("environment.yml", environment)

    def converge(self, only_last: bool = False) -> None:
        login = {"username": "admin", "keypair": str(self.site.key)}
        hosts = [{"ip": each} | login for each in self.site.addresses]
        spec = {"environment": "environment.yml", "packages": MIRRORS, "instances": hosts}
        self.cli.write("cluster.yaml", json.dumps(spec))
        self.cli("provision", *([str(len(hosts) - 1)] if only_last else []))


class Peer:
    damage = DAMAGE.format(unit="dask", folder=HOME)

    def __init__(self, site: Site, environment: str, name: str) -> None:
        self.site, self.tool = site, tools.PEERS[name]
        site.write(environment)

    def converge(self, only_last: bool = False) -> None:
        self.tool(self.site, self.site.addresses[-1 if only_last else 0 :])
        self.site.compute()


def race(name: str, environment: str, nodes: int) -> dict[str, Time]:
    cloud, times = Cloud(), {}
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key")
        site = Site(Path(folder), key, cloud.machines(nodes, key))
        tool = Daskops(site, environment) if name == "daskops" else Peer(site, environment, name)

        def measure(work: str, only_last: bool = False) -> None:
            settle()
            with timed(f"{name}, {nodes} nodes: {work}") as times[work]:
                tool.converge(only_last)

        try:
            measure(BARE)
            if name != "script":
                measure("healthy rerun")
                cloud.sh(site.machines[-1]["InstanceId"], tool.damage)
                measure("one broken node")
            site.machines += cloud.machines(1, key)
            measure("one node added", only_last=True)
        finally:
            cloud.terminate([each["InstanceId"] for each in site.machines])
    return times


def compare(found: dict[str, dict[str, Time]], nodes: int) -> None:
    for work, ours in found.get("daskops", {}).items():
        peers = (name for name in found if name != "daskops" and work in found[name])
        if best := min(peers, key=lambda name: found[name][work].wall, default=None):
            ratio = found[best][work].wall / ours.wall
            print(f"{ratio:5.2f} times as fast as {best}, {nodes} nodes: {work}", flush=True)


def main(file: str, nodes: str, *names: str) -> None:
    mirror.start()
    tools.pyinfra_program()
    environment, names = Path(file).read_text(), names or ("daskops", *tools.PEERS)
    found = {}
    for size in map(int, nodes.split(",")):
        found[size] = {name: race(name, environment, size) for name in names}
        compare(found[size], size)
    few, many = min(found), max(found)
    for name in names if few < many else ():
        more = found[many][name][BARE].cpu - found[few][name][BARE].cpu
        print(f"{more / (many - few):5.2f} CPU-s here for each further node: {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
