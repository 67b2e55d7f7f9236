"""Damage to nodes, with a healthy node beside them."""

from datetime import timedelta
from typing import NamedTuple

import pytest
from support.scenarios import NODE

from daskops.state import credentials

LIBRARY = f"{NODE}/env/lib/python3.??/site-packages"
PROCESSES = "pgrep -u daskops -f 'supervisord|libexec/dask|jupyter-lab|share_server' | sort"
EXPIRED = credentials.certificates(timedelta(days=-1))
WORKER = f"$({NODE}/bin/supervisorctl pid worker)"
ENABLED = (
    "systemctl is-active daskops daskops-watchdog; systemctl is-enabled daskops daskops-watchdog"
)
# All that the damage below touches. It must read the same after the repair as before.
STATE = f"""cd {NODE}
    find etc bin programs record log /opt/daskops/tools /etc/systemd/system/daskops* \
      {LIBRARY}/toolz {LIBRARY}/jupyterlab/*.py -name __pycache__ -prune -o -name '*.log' -o \
      -type f -printf '%p %u %m %s\\n' -o -printf '%p %u\\n' 2>/dev/null | sort
    cat etc/* programs/*/run programs/*/*.json 2>/dev/null | md5sum; readlink env
    id -nG admin; {ENABLED}; pgrep -c --runstates T; true"""

pytestmark = pytest.mark.timeout(600)


class Damage(NamedTuple):
    script: str
    named: str  # by --check
    restarts: bool = False


ON_HEAD = {
    "record deleted": Damage(f"rm {NODE}/record/ca.pem", "Keep the cluster's record: ca.pem"),
    "file missing from JupyterLab": Damage(f"rm {LIBRARY}/jupyterlab/debuglog.py", "debuglog.py"),
    "Jupyter's config edited": Damage(
        f"sed -i s/127.0.0.1/0.0.0.0/ {NODE}/programs/jupyter/config.json", "jupyter/config.json"
    ),
    "packed environment deleted": Damage("rm /opt/daskops/share/*/environment.conda", "archive"),
    "scheduler frozen": Damage("pkill -STOP -f 'libexec/[d]ask'", "process is frozen"),
    "log folder has the wrong owner": Damage(f"chown -R nobody {NODE}/log", "log has another"),
    "watchdog frozen": Damage("pkill -STOP -f '[w]atchdog.py'", "the watchdog is frozen"),
}
ON_WORKERS = {
    "config deleted": Damage(f"rm {NODE}/etc/dask.yaml", "etc/dask.yaml"),
    "config edited": Damage(f"sed -i s/true/fals/ {NODE}/etc/dask.yaml", "etc/dask.yaml"),
    "config truncated": Damage(f"truncate -s 9 {NODE}/etc/supervisord.conf", "supervisord.conf"),
    "file missing from the environment": Damage(f"rm {LIBRARY}/toolz/recipes.py", "recipes.py"),
    "file truncated in the environment": Damage(
        f"truncate -s 1 {LIBRARY}/toolz/utils.py", "utils.py"
    ),
    "wrong owner": Damage("chown -R root /opt/daskops", "Give the service user the prefix"),
    "key readable by all": Damage(f"chmod 644 {NODE}/etc/key.pem", "etc/key.pem"),
    "service stopped": Damage(f"{NODE}/bin/supervisorctl stop worker", "worker is not", True),
    "service frozen": Damage(f"pkill -STOP -g {WORKER}", "a supervised process is frozen"),
    "unit disabled": Damage("rm /etc/systemd/system/*.wants/daskops.service", "is not enabled"),
    "certificate expired": Damage(
        f"echo '{EXPIRED['cert.pem']}' > {NODE}/etc/cert.pem", "etc/cert.pem"
    ),
    "user removed": Damage(
        "userdel --force daskops; useradd --system squatter", "Create the service user", True
    ),
    "supervisord frozen": Damage("pkill -STOP -f '[s]upervisord.conf'", "supervisord is frozen"),
    "watchdog stopped": Damage("systemctl stop daskops-watchdog", "Run the watchdog"),
    "unit stopped": Damage("systemctl stop daskops", "Run supervisor under systemd", True),
    "unit deleted": Damage("rm /etc/systemd/system/daskops.service", "daskops.service"),
    "link to the environment deleted": Damage(f"rm {NODE}/env", "Copy the environment: env"),
    "program deleted": Damage(f"rm -r {NODE}/programs/worker", "programs/worker/run"),
    "file missing from supervisor": Damage("rm /opt/daskops/tools/*/*/web.py", "web.py"),
    "login user out of the group": Damage("gpasswd -d admin daskops", "Let the login user"),
    "start script not executable": Damage(f"chmod -x {NODE}/bin/activated", "bin/activated"),
}
# A round damages the head and three workers. CI runs two rounds at a time.
ROUNDS = [[head, *list(ON_WORKERS)[3 * n : 3 * n + 3]] for n, head in enumerate(ON_HEAD)]
CASES = [
    *(pytest.param([ROUNDS[n + 2], ROUNDS[n]], id=f"rounds {n} and {n + 2}") for n in (0, 1)),
    *(
        pytest.param([each], id=f"round {n}", marks=pytest.mark.slow)
        for n, each in enumerate(ROUNDS)
    ),
]


@pytest.fixture(scope="module")
def nodes(shared_cli):
    shared_cli.write("requirements.txt", "dask")
    shared_cli.write("cluster.yaml", "name: drifting\nenvironment: requirements.txt\nworkers: 4")
    return shared_cli("up", "--json").column("instance_id")


@pytest.mark.parametrize("rounds", CASES)
def test_check_names_each_kind_and_provision_repairs_it_and_nothing_else(
    shared_cli, cloud, nodes, rounds
):
    cli, every = shared_cli, ON_HEAD | ON_WORKERS
    damage = [(n, every[kind]) for each in rounds for n, kind in enumerate(each)]
    whole = [cloud.sh(each, STATE) for each in nodes[:4]]
    running = [cloud.sh(each, PROCESSES) for each in nodes]
    for number, each in damage:
        cloud.sh(nodes[number], each.script)
    damaged = [cloud.sh(each, STATE) for each in nodes[:4]]

    *found, healthy = cli("provision", "--check", "--json", code=4).column("drift")
    assert healthy == []
    for number, each in damage:
        assert each.named in "\n".join(found[number]), each.script
    assert [cloud.sh(each, STATE) for each in nodes[:4]] == damaged

    assert cli("provision", "--json").column("tasks")[-1] == {"ok": 1, "changed": 0, "failed": 0}
    assert [cloud.sh(each, STATE) for each in nodes[:4]] == whole
    for number in set(range(len(nodes))) - {n for n, each in damage if each.restarts}:
        assert cloud.sh(nodes[number], PROCESSES) == running[number]
    assert cloud.sh(nodes[0], "ls /opt/daskops/share/*/environment.conda")


def test_certificates_that_have_run_out_are_renewed_everywhere(shared_cli, cloud, nodes):
    (folder,) = (shared_cli.home / "clusters").iterdir()
    shared_cli("scale", "1", "--yes")
    for name, text in EXPIRED.items():
        (folder / name).write_text(text)
    assert "had expired, and are renewed" in shared_cli("provision").err
    renewed = (folder / "cert.pem").read_text()
    assert renewed != EXPIRED["cert.pem"]
    assert (
        shared_cli("run", "--json", "--", "cat", f"{NODE}/etc/cert.pem").column("stdout")
        == [renewed] * 2
    )
