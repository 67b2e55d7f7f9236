"""Stories that CI runs on a few nodes, and `--slow` on many."""

import json
import pathlib
import shlex
import time

import daskops

NODE = "/opt/daskops/node"
WORKERS = "pgrep -u daskops -f 'libexec/[d]ask' | sort"
SPEC = "head: {jupyter: false}\nenvironment: requirements.txt\n"
# Answers on SSH's port, and hangs up in the middle of the handshake.
HANG_UP = """\
systemctl stop ssh
systemd-run --unit=hang-up python3 -c "
import socket
server = socket.create_server(('', 22))
while True:
    with server.accept()[0] as peer:
        peer.send(b'SSH-2.0-x')
"
"""


def small_cluster(cli, name, rest):
    cli.write("requirements.txt", "dask")
    cli.write("cluster.yaml", f"name: {name}\n{SPEC}{rest}")
    return cli("up", "--json")


def connected(cli, monkeypatch):
    for name, value in cli.variables.items():
        monkeypatch.setenv(name, value)
    return daskops.connect(file=cli.folder / "cluster.yaml")


def ids(result):
    return {name: row["instance_id"] for name, row in result.rows.items()}


def not_ready(result):
    return {name: row for name, row in result.rows.items() if row["status"] != "ready"}


def grow_on_a_bad_day(cli, cloud, client, added, late, seconds):
    def job():
        while not pathlib.Path("/tmp/grown").exists():
            time.sleep(0.1)
        return 42

    old = list(ids(cli("status", "--json")).values())
    before = [cloud.sh(each, WORKERS) for each in old]
    running = client.submit(job)
    cloud.fault("listing-lag", 10)
    cloud.fault("late-boot", 15, "--count", late)
    cloud.fault("dead-sshd")
    patience = ["--timeout", str(seconds), "--json"]
    result = cli("scale", str(added), "--group", "cheap", *patience, code=3)
    (dead,) = not_ready(result).values()
    assert (dead["status"], dead["spot"]) == ("unreachable", True)
    assert dead["error"]["message"] == "Connection refused on port 22"
    assert len(client.nthreads()) == len(old) - 1 + added - 1
    assert [tasks["ok"] for tasks in result.column("tasks")[: len(old)]] == [0] * len(old)

    cloud.fault("listing-lag", 0)
    result = cli("repair", "--yes", *patience)
    assert result.column("spot") == [False] * len(old) + [True] * added
    assert dead["instance_id"] not in result.column("instance_id")
    cloud.wait(dead["instance_id"], "terminated")
    assert len(cloud.instances(result.json["cluster"])) == len(old) + added
    assert [cloud.sh(each, WORKERS) for each in old] == before
    client.run(lambda: pathlib.Path("/tmp/grown").touch())
    assert running.result(30) == 42


def remove_among_the_deaf(cli, cloud, client, name, deaf):
    nodes = ids(cli("status", "--json"))
    data = client.scatter(b"only here", workers=[nodes[name]], hash=False)
    others = [nodes[each] for each in deaf]
    for each in others[0::3]:
        cloud.fault("dead-sshd", each, "--silent")
    for each in others[1::3]:
        cloud.sh(each, "mv ~admin/.ssh ~admin/.ssh-away")
    for each in others[2::3]:
        cloud.sh(each, HANG_UP)

    assert nodes[name] in cli("remove", name, code=2).err
    result = cli("remove", name, "--yes", "--json")
    assert {n: row["status"] for n, row in not_ready(result).items()} == {name: "removed"}
    cloud.wait(nodes[name], "terminated")
    assert data.result(10) == b"only here"

    cloud.fault("clear")
    for each in others:
        undo = "mv ~admin/.ssh-away ~admin/.ssh; systemctl stop hang-up; systemctl start ssh"
        cloud.sh(each, undo)


def another_user_gets_nowhere(cloud, head, node_dir, workdir):
    script = pathlib.Path(__file__).with_name("neighbour.py").read_text()
    argv = ["runuser", "-u", "nobody", "--", "python3", "-c", script, node_dir, workdir]
    found = json.loads(cloud.sh(head, shlex.join(argv)))
    assert set(found.pop("dask's api")) <= {403, 404, 405}
    assert found == {
        "dask": ["refused"],
        "jupyter": [403, 403],
        "supervisor": "refused",
        "secrets": ["refused"] * 2,
        "modules": ["refused"] * 2,
    }
