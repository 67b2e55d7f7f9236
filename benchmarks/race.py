"""daskops and its peers on the same kind of hosts, each until a task has run on every worker.

Usage: python benchmarks/race.py ENVIRONMENT.yml NODES [TOOL...]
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
            measure("bare hosts to ready")
            if name != "script":
                measure("healthy rerun")
                cloud.sh(site.machines[-1]["InstanceId"], tool.damage)
                measure("one broken node")
            site.machines += cloud.machines(1, key)
            measure("one node added", only_last=True)
        finally:
            cloud.terminate([each["InstanceId"] for each in site.machines])
    return times


def main(file: str, nodes: str, *names: str) -> None:
    mirror.start()
    tools.pyinfra_program()
    environment = Path(file).read_text()
    found = {
        name: race(name, environment, int(nodes)) for name in names or ["daskops", *tools.PEERS]
    }
    for work, ours in found.pop("daskops", {}).items():
        if theirs := {name: each[work].wall for name, each in found.items() if work in each}:
            best = min(theirs, key=theirs.__getitem__)
            print(f"{theirs[best] / ours.wall:5.2f} times as fast as {best}: {work}")


if __name__ == "__main__":
    main(*sys.argv[1:])
