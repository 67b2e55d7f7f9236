"""What shared cores would hide: bytes, round trips, start-up, memory, and Dask's own speed.

Usage: python benchmarks/costs.py [start|distance|baked|level|memory|dask]...
"""

import json
import mmap
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import mirror
import psutil
from clock import settle, timed
from peers.recipe import COMPUTE, Site
from race import MIRRORS
from relay import Relay
from support.cli import BIN, Cli, eventually
from support.cloud import Cloud

NODE = "/opt/daskops/node"
MOST_GIGABYTES = 10
SPEC = {"name": "timed", "environment": "small.yml", "packages": MIRRORS}
WORK = """if True:
    import sys, timeit, dask.datasets, distributed
    client = distributed.Client(sys.argv[1])
    client.wait_for_workers(3)
    frame = dask.datasets.timeseries(end="2000-04-01", seed=1)
    jobs = (
        lambda: frame.shuffle("id").map_partitions(len).compute().sum(),
        lambda: client.submit(sum, client.map(abs, range(100_000), pure=False)).result(),
    )
    for job in jobs:
        print(*(f"{each:.1f}" for each in timeit.repeat(job, number=1, repeat=3)), end=" | ")
"""


def start(cli: Cli, cloud: Cloud) -> None:
    cli.write("bad.yaml", "wokers: 2")
    for label, argv in {
        "import click": [sys.executable, "-c", "import click"],
        "--help": [BIN / "daskops", "--help"],
        "a spec error": [BIN / "daskops", "up", "--file", "bad.yaml"],
    }.items():
        run = partial(subprocess.run, argv, cwd=cli.folder, capture_output=True)
        print(f"{median(repeat(run, number=1, repeat=15)) * 1000:7.0f} ms  {label}")


def distance(cli: Cli, cloud: Cloud) -> None:
    """Runs differ by more than the delay adds, so near and far take turns."""
    for nodes in (2, 8):
        up = partial(_up_at_a_distance, cli, cloud, nodes)
        added = median(up(0.05) - up(0) for _ in range(3))
        print(f"{added:7.2f} s more with the delay, {nodes} nodes")


def baked(cli: Cli, cloud: Cloud) -> None:
    _in_turns(
        {"daskops": partial(_timed_up, cli), "bare": partial(_floor, cli, cloud, _image(cli))}
    )


def level(cli: Cli, cloud: Cloud) -> None:
    """A virtual machine can keep some gigabytes that are cheap to touch, and 16 nodes fit in them.

    They are taken before each run, so that both sizes pay the same for a page.
    """
    _image(cli)
    _in_turns({"daskops": partial(_up_without_cheap_pages, cli)})


def memory(cli: Cli, cloud: Cloud) -> None:
    """Not timed: the more processes there are, the more of the cores the sampling takes."""
    _image(cli)
    with ThreadPoolExecutor(1) as beside:
        running, most = beside.submit(_up, cli, 32), 0
        while wait([running], 2).not_done:
            most = max(most, sum(map(_memory, psutil.Process().children(recursive=True))))
        running.result()
    print(f"{most / 1e6:7.0f} MB at most here, with 32 nodes")
    cli("destroy", "-y")


def dask(cli: Cli, cloud: Cloud) -> None:
    _image(cli)
    head, *workers = _up(cli, 4)
    address = cloud.describe(head)["PrivateIpAddress"]
    scheduler, program = f"tls://{address}:8786", f"{NODE}/env/bin"
    settings = f"DASK_CONFIG={NODE}/etc/dask.yaml"
    Path(work := cli.folder / "work.py").write_text(WORK)
    cli("put", "--on", "head", str(work), ".")
    compute = f"{settings} {program}/python /home/daskops/work.py {scheduler}"
    print(cloud.sh(head, compute), "s for a shuffle, and for 100,000 tasks: under daskops")
    for node in [head, *workers]:
        service = f"scheduler --host {address}" if node == head else f"worker {scheduler}"
        by_hand = f"systemd-run -E {settings} {program}/dask {service} --protocol tls"
        cloud.sh(node, f"systemctl stop daskops daskops-watchdog; {by_hand}")
    print(cloud.sh(head, compute), "s for the same: started by hand")
    cli("destroy", "-y")


def _in_turns(ways: dict[str, Callable[[int], float]]) -> None:
    """The ways and the sizes take turns, since this machine's speed drifts."""
    runs = [(way, nodes) for nodes in (16, 32) for way in ways]
    turns = [{(way, nodes): ways[way](nodes) for way, nodes in runs} for _ in range(3)]
    for way, nodes in runs:
        seconds = median(each[way, nodes] for each in turns)
        print(f"{seconds:7.2f} s, {seconds / nodes:.2f} a node: {way}, {nodes} nodes")


def _up_at_a_distance(cli: Cli, cloud: Cloud, nodes: int, round_trip: float) -> float:
    machines = cloud.machines(nodes, cli.folder / "key")
    relay = Relay([each["PublicIpAddress"] for each in machines], round_trip)
    hosts = [
        {"ip": "127.0.0.1", "port": port, "private_ip": each["PrivateIpAddress"]}
        for each, port in zip(machines, relay.ports, strict=True)
    ]
    login = {"ssh": {"user": "admin", "key": "key"}}
    cli.write("far.yaml", json.dumps(SPEC | login | {"instances": hosts}))
    settle()
    with timed(f"up, {nodes} nodes, round trip {round_trip * 1000:.0f} ms") as taken:
        cli("up", "--file", "far.yaml", "--name", f"far{relay.ports[0]}")
    head, *workers = relay.sent.values()
    print(f"        {head / 1e3:.0f} kB to the head, {max(workers) / 1e3:.0f} kB to a worker")
    cloud.terminate([each["InstanceId"] for each in machines])
    return taken.wall


def _floor(cli: Cli, cloud: Cloud, image: str, nodes: int) -> float:
    settle()
    with timed(f"{nodes} nodes from the image: boot, and a bare SSH loop") as taken:
        site = Site(
            cli.folder,
            cli.folder / "key",
            cloud.machines(nodes, cli.folder / "key", image, booted=False),
        )
        address = site.scheduler.replace("tls", "tcp")

        def run(node: str) -> None:
            service = "scheduler" if site.role(node) == "head" else f"worker {address}"
            command = f"sudo sh -c 'nohup /opt/daskops/envs/*/bin/dask {service} >/dev/null 2>&1 &'"
            eventually(lambda: site.ssh(node, command, check=False), 300)

        site.on_each(site.addresses, run)
        python = "sudo sh -c '/opt/daskops/envs/*/bin/python -'"
        site.ssh(site.addresses[0], python, COMPUTE.format(address=address, workers=nodes - 1))
    cloud.terminate([each["InstanceId"] for each in site.machines])
    return taken.wall


def _up_without_cheap_pages(cli: Cli, nodes: int) -> float:
    settle()
    held: list[mmap.mmap] = []
    seconds: list[float] = []
    while not seconds or (seconds[-1] < 5 * seconds[0] and len(held) < MOST_GIGABYTES):
        with timed(None) as taken:
            held.append(mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        seconds.append(taken.wall)
    print("       ", *(f"{each:.2f}" for each in seconds), "s to touch each gigabyte held")
    return _timed_up(cli, nodes)


def _timed_up(cli: Cli, nodes: int) -> float:
    settle()
    with timed(f"{nodes} nodes from the image: daskops") as taken:
        _up(cli, nodes)
    cli("destroy", "-y")
    return taken.wall


def _image(cli: Cli) -> str:
    found = [each for each in cli("images", "--json").json["images"] if each["name"] == "costs"]
    return str((found[0] if found else cli("bake", "costs", "--json").json)["image_id"])


def _up(cli: Cli, nodes: int) -> list[str]:
    result = cli("up", "--ami", "costs", "--workers", str(nodes - 1), "--json")
    return list(result.column("instance_id"))


def _memory(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss)
    except psutil.Error:
        return 0


def main(*names: str) -> None:
    mirror.start()
    parts = {each.__name__: each for each in (start, distance, baked, level, memory, dask)}
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud()
        cli = Cli(Path(folder), cloud.variables)
        cli.write("small.yml", Path(__file__).with_name("small.yml").read_text())
        cli.write("cluster.yaml", json.dumps(SPEC))
        for name in names or parts:
            parts[name](cli, cloud)


if __name__ == "__main__":
    main(*sys.argv[1:])
