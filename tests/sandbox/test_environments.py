"""One cluster whose environment is edited while it runs. The tests run in order."""

import shutil
import subprocess

import pytest
from support.cli import BIN, SAMPLES
from support.registry import PASSWORD, Registry

from daskops.sandbox import network

NODE = "/opt/daskops/node"
PROCESSES = "pgrep -u daskops -f 'libexec/dask|jupyter-lab' | sort"
PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "mine"
version = "1"
"""


@pytest.fixture(scope="module")
def registry(cloud):
    with Registry(str(network.GATEWAY)) as server:
        server.add("private", "1.0", "VALUE = 'one'")
        yield server


@pytest.fixture(scope="module")
def cli(shared_cli, registry):
    cli = shared_cli
    cli.env["LAB_PASSWORD"] = PASSWORD
    cli.write(
        "cluster.yaml",
        f"""
        name: own
        workers: 1
        environment: env/requirements.txt
        packages:
          conda_mirror: {registry.url}/conda
          pypi_extra_indexes: ["http://lab:${{LAB_PASSWORD}}@{registry.origin}/simple"]
          proxy: {registry.url}
        """,
    )
    cli.write("env/requirements.txt", "private==1.0\n-e ./mine\n")
    cli.write("env/mine/pyproject.toml", PROJECT)
    cli.write("env/mine/mine.py", "VALUE = 'first'")
    return cli


def on_workers(cli, expression):
    """The expression's value on every worker."""
    source = f"""if True:
        import json, distributed
        found = distributed.Client().run(lambda: {expression})
        print(json.dumps(list(found.values())))"""
    return cli("ssh", "--", "python", "-c", source).json


VALUES = "[__import__(name).VALUE for name in ('private', 'mine')]"


def ids(cli):
    return cli("status", "--json", code=None).column("instance_id")


def test_private_and_local_packages_come_through_a_mirror_and_a_proxy(cli, cloud, registry):
    registry.faults = ["cut", 503]
    result = cli("up", "--json")
    assert registry.faults == []
    assert on_workers(cli, VALUES) == [["one", "first"]]
    assert "CONNECT" in registry.requests
    assert any("/linux-64/python-3" in path for path in registry.requests)
    assert PASSWORD not in result.text
    for each in result.column("instance_id"):
        search = (
            f"grep -rlF {PASSWORD} /opt/daskops /var/log /var/tmp /tmp /home /etc /root /run/log"
        )
        assert cloud.sh(each, search, check=False) == ""
        assert PASSWORD not in cloud.sh(each, "journalctl --no-pager")
    assert cli("provision", "--json").changed == {}


def test_connect_names_what_the_cluster_lacks(cli):
    warning = cli.python("import daskops; daskops.connect().close()").err
    assert "pandas: " in warning and "not installed on the cluster" in warning
    assert "add it to" in warning and "daskops provision --name own" in warning


def test_a_late_node_gets_the_same_bytes_with_the_index_changed_and_down(cli, cloud, registry):
    registry.add("private", "1.0", "VALUE = 'swapped'")
    registry.down, registry.requests = True, []
    result = cli("up", "--workers", "2", "--json")
    registry.down = False
    assert registry.requests == []
    assert result.changed.keys() == {"node-0", "node-2"}
    assert result.changed["node-0"] == ["cluster : Keep the cluster's record"]
    digest = f"cd {NODE}/env; find . -type f ! -name '*.pyc' | sort | xargs -d '\n' cat | sha256sum"
    assert len({cloud.sh(each, digest) for each in result.column("instance_id")[1:]}) == 1
    assert on_workers(cli, VALUES) == [["one", "first"]] * 2


@pytest.mark.slow
def test_a_half_made_prefix_and_a_cut_archive_are_repaired(cli, cloud):
    head, _, worker = ids(cli)
    cloud.sh(head, "truncate -s 1M /opt/daskops/share/*/environment.conda")
    cloud.sh(worker, f"systemctl stop daskops; cd {NODE}/env; rm -r .daskops/base.json bin")
    assert "conda : Copy the environment" in cli("provision", "--json").changed["node-2"]
    assert on_workers(cli, VALUES) == [["one", "first"]] * 2


def test_a_failed_build_leaves_the_old_environment_running(cli, cloud, registry):
    before = [cloud.sh(each, PROCESSES) for each in ids(cli)]
    registry.add("private", "2.0", "VALUE = 'two'")
    registry.faults = [403]
    cli.write("env/requirements.txt", "private==2.0\n-e ./mine\n")
    result = cli("provision", "--json", code=1)
    message = result.rows["node-0"]["error"]["message"]
    assert "private-2.0" in message and "403" in message
    assert PASSWORD not in result.text
    assert [cloud.sh(each, PROCESSES) for each in ids(cli)] == before
    assert on_workers(cli, VALUES) == [["one", "first"]] * 2

    cli.write("env/requirements.txt", "private==1.0\n-e ./mine\n")
    assert "Solving" not in cli("provision", "--check").err  # the old lock is still the cluster's
    cli.write("env/requirements.txt", "private==2.0\n-e ./mine\n")


def test_a_package_installed_by_hand_is_named_and_survives_provision(cli, cloud, registry):
    registry.add("handmade", "3.1")
    pip = f"{NODE}/bin/activated pip install {registry.url}/files/handmade-3.1-py3-none-any.whl"
    cloud.sh(ids(cli)[1], f"su daskops -c '{pip}'")
    result = cli("status", "--json")
    assert result.column("hand_installed") == [[], ["handmade==3.1"], []]
    assert "node-1: handmade==3.1" in result.json["notes"][0]
    assert "env/requirements.txt and run `daskops provision`" in result.json["notes"][0]


def test_an_edit_asks_before_it_loses_work_and_then_switches(cli, cloud):
    hold = """if True:
        import urllib.request, distributed
        client = distributed.Client()
        client.publish_dataset(kept=client.scatter(42))"""
    cli("ssh", "--", "python", "-c", hold)
    head = ids(cli)[0]
    token = cloud.sh(head, f"cat {NODE}/record/jupyter-token")
    start = f"urllib.request.urlopen('http://127.0.0.1:8888/api/kernels?token={token}', b'')"
    cli("ssh", "--", "python", "-c", f"import urllib.request; {start}")
    cli.write("env/mine/mine.py", "VALUE = 'second'")
    supervisor = cloud.sh(head, "pgrep -f '[s]upervisord|[s]hare_server'")

    added = cloud.sh(head, f"realpath {NODE}/env/lib/python3.[0-9][0-9]/site-packages")
    cloud.sh(head, f"mkdir {added}/stray-1.0.dist-info")

    refusal = cli("provision", code=2).err
    assert "1 held result, 1 live notebook kernel" in refusal
    assert on_workers(cli, VALUES) == [["one", "first"]] * 2

    result = cli("provision", "--yes", "--json")
    assert on_workers(cli, VALUES) == [["two", "second"]] * 2
    assert cloud.sh(head, "pgrep -f '[s]upervisord|[s]hare_server'") == supervisor
    assert result.column("hand_installed") == [[], [], []]  # the check ran in the new environment
    left = sorted(note.split() for note in result.json["notes"] if "left behind" in note)
    assert [(words[0], words[-1]) for words in left] == [
        ("node-0:", "stray"),
        ("node-1:", "handmade"),
    ]


@pytest.mark.parametrize("number", [1, pytest.param(0, marks=pytest.mark.slow)])
def test_an_environment_that_an_interrupted_run_removes_meanwhile_is_put_back(cli, cloud, number):
    node, lock = ids(cli)[number], "/opt/daskops/envs/.lock"
    path = cloud.sh(node, f"readlink {NODE}/env; rm {NODE}/env").strip()
    someone_waits = f"grep -q -e '-> FLOCK.*:'$(stat -c %i {lock}) /proc/locks"
    removal = f"until {someone_waits}; do sleep 0.2; done; rm {path}/.daskops/base.json"
    cloud.sh(node, f"cat > /run/removal <<'END'\n{removal} {path}/bin/dask\nEND")
    cloud.sh(node, f"systemd-run flock {lock} sh /run/removal")
    cli("provision")
    assert cloud.sh(node, f"ls {NODE}/env/bin/dask")


@pytest.mark.slow
def test_a_conda_file_with_a_pip_section_and_another_python(cli, registry):
    shutil.copytree(SAMPLES / "environments", cli.folder / "samples")
    cli("up", "--environment", "samples/with-pip.yml")
    versions = "[__import__(n).__version__ for n in ('humanize', 'tabulate')][0]"
    assert on_workers(cli, versions) == ["4.9.0"] * 2
    assert on_workers(cli, "__import__('sys').version[:4]") == ["3.12"] * 2
    assert cli("provision", "--json").changed == {}  # the flag outlasts the file's own setting


@pytest.mark.slow
def test_the_cluster_follows_the_active_environment(cli, tmp_path):
    uv = [BIN / "uv", "--quiet", "--system-certs"]
    subprocess.run([*uv, "venv", "--python", BIN / "python", tmp_path / "venv"], check=True)
    wanted = ["distributed==2026.8.0", "humanize==4.8.0"]
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "venv", *wanted], check=True)
    cli.env["VIRTUAL_ENV"] = str(tmp_path / "venv")
    result = cli("up", "--environment", "client")
    assert f"the active virtual environment ({tmp_path / 'venv'})" in result.err
    versions = "[__import__(n).__version__ for n in ('dask', 'humanize')]"
    assert on_workers(cli, versions) == [["2026.8.0", "4.8.0"]] * 2
    assert "differs" not in result.out
    cli("destroy", "-y")
