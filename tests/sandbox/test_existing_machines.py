"""A file with `instances:`, and no AWS account."""

import json
import os
import shutil
import subprocess
import tempfile

import pytest
from support.cli import Cli, eventually
from support.scenarios import another_user_gets_nowhere

NO_AWS = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"])
ADD_USER = "useradd -m {0} && cp -r ~admin/.ssh ~{0}/ && chown -R {0} ~{0}/.ssh"
COMPUTE = "import daskops; print(daskops.connect().submit(pow, 2, 10).result())"
TRACES = """\
find /opt /etc/systemd /home /root /var/spool/cron -path '*daskops*' -prune -print
grep -rl daskops /etc/passwd /etc/group /var/spool/cron
pgrep -af '[s]upervisord|libexec/[d]ask|[j]upyter'
true"""


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path, dict(NO_AWS))


@pytest.fixture
def machines(cloud, cli):
    made = []

    def make(*users, **spec):
        found = cloud.machines(len(users), cli.folder / "lab.pem")
        entries = []
        for machine, user in zip(found, users, strict=True):
            if user not in ("admin", "root"):
                cloud.sh(machine["InstanceId"], ADD_USER.format(user))
            entries.append(
                {"ip": machine["PublicIpAddress"], "username": user, "keypair": "lab.pem"}
            )
        cli.write("requirements.txt", "dask")
        spec = {"instances": entries, "region": "mars", "environment": "requirements.txt", **spec}
        cli.write("cluster.yaml", json.dumps(spec))
        made.extend(machine["InstanceId"] for machine in found)
        return list(made)

    yield make
    cloud.terminate(made)


def test_with_sudo(cli, cloud, machines, slow):
    ids = machines("admin", "admin", head={"jupyter": False})
    assert list(cli("provision", "--check", "--json", code=4).changed) == ["node-0", "node-1"]
    assert [cloud.sh(each, TRACES) for each in ids] == ["", ""]

    assert cli("up", "--json").column("workers") == [0, 1]
    assert cli.python(COMPUTE).out == "1024\n"
    assert [each["nodes"] for each in cli("list", "--json").json["clusters"]] == [2]

    shutil.rmtree(cli.home)  # the head has the record, so nothing is made anew
    assert cli("up", "--json").changed == {}
    assert "belongs to another cluster" in cli("up", "--name", "other", code=1).out
    cli("destroy", "--name", "other", "-y", code=1)

    cloud.sh(ids[0], "su daskops -c 'echo 1,2 > ~/results.csv'")
    assert "stay in /home/daskops" in cli("destroy", "-y").out
    assert cloud.sh(ids[1], TRACES) == ""
    assert cloud.sh(ids[0], TRACES) == "/home/daskops"
    assert cloud.sh(ids[0], "su admin -c 'cat /home/daskops/results.csv'") == "1,2"
    assert [cloud.describe(each)["State"]["Name"] for each in ids] == ["running"] * 2

    if slow:
        cli("up")
        append = "su daskops -c 'echo 3,4 >> ~/results.csv; cat ~/results.csv'"
        assert cloud.sh(ids[0], append) == "1,2\n3,4"


@pytest.mark.slow
def test_without_sudo_and_with_different_homes(cli, cloud, machines):
    ids = machines("ana", "ana", "ben", name="lab")
    cloud.sh(ids[1], "systemctl stop ssh")
    assert cli("up", "--json", code=3).column("status") == ["ready", "unreachable", "ready"]
    cloud.sh(ids[1], "systemctl start ssh")
    result = cli("provision", "--json")
    assert (result.column("workers"), list(result.changed)) == ([0, 1, 1], ["node-1"])
    assert cli.python(COMPUTE).out == "1024\n"
    assert cli("ssh", "2", "--", "python", "-c", "import sys; print(sys.prefix)").out.startswith(
        "/home/ben/.daskops/envs/"
    )
    assert "Registered to:" in cli("logs", "1").out
    assert cloud.sh(ids[0], "stat -c %a /home/ana/.daskops") == "700"

    cloud.sh(ids[1], "touch /run/before-reboot; reboot", check=False)
    eventually(lambda: cloud.sh(ids[1], "test -e /run/before-reboot || echo up", check=False))
    eventually(lambda: cli("status", code=None).code == 0)

    assert cli("destroy", "-y", "--json").column("status") == ["removed"] * 3
    assert [cloud.sh(each, TRACES) for each in ids] == ["", "", ""]


@pytest.mark.slow
def test_a_lone_machine_works_too_and_root_needs_no_sudo(cli, cloud, machines):
    (only,) = machines("root", head={"jupyter": False}, workers={"default": {"nprocs": 2}})
    cloud.sh(only, "cp ~admin/.ssh/authorized_keys /root/.ssh/; rm /usr/bin/sudo")
    assert cli("up", "--json").column("workers") == [2]
    assert cloud.sh(only, "ps -o user= -p $(pgrep -of 'libexec/[d]ask')") == "daskops"
    cli("destroy", "-y")
    assert cloud.sh(only, TRACES) == ""


@pytest.fixture
def crowded_agent(cli):
    """An agent that offers ten other keys first."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        cli.env["SSH_AUTH_SOCK"] = f"{folder}/agent"
        with subprocess.Popen(
            ["ssh-agent", "-Da", f"{folder}/agent"], stdout=subprocess.PIPE
        ) as agent:
            agent.stdout.readline()
            for name in (f"{folder}/{number}" for number in range(10)):
                cli.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", name])
                cli.run(["ssh-add", name])
            yield
            agent.terminate()


def test_a_shared_lab_machine_with_tcsh_no_sudo_and_a_key_in_a_crowded_agent(
    cli, cloud, machines, crowded_agent
):
    (only,) = machines("ana")
    cloud.sh(only, "apt-get update -qq && apt-get install -qq tcsh && chsh -s /usr/bin/tcsh ana")
    cloud.sh(only, "echo 'echo Welcome to the lab' > ~ana/.tcshrc; chmod 755 ~ana")
    cli.run(["cp", "-p", "lab.pem", "open.pem"])
    cli.run(["ssh-keygen", "-qp", "-P", "", "-N", "passphrase", "-f", "lab.pem"])
    assert "has a passphrase, and is not in the agent. Run: ssh-add" in cli("up", code=2).err
    cli.run(["ssh-add", "open.pem"])
    cli("up")
    assert "hi!\\n\n" in cli("run", "--", "echo", "hi!\\n").out
    cli("get", "/etc/hostname", ".")
    assert (cli.folder / "hostname").read_text().strip() == cloud.sh(only, "hostname")

    node_dir = cloud.sh(only, "ls -d ~ana/.daskops/node-*")
    another_user_gets_nowhere(cloud, only, node_dir, "/home/ana/daskops-notebooks")
    cloud.sh(only, f"{node_dir}/bin/supervisorctl stop jupyter")
    cloud.sh(only, "systemd-run --unit=web -p User=nobody python3 -m http.server -b 127.0.0.1 8888")
    eventually(lambda: ":8888" in cloud.sh(only, "ss -Hltn"))
    assert "JupyterLab is not what listens" in cli("notebook", "--no-browser", code=1).err
    assert "JupyterLab is not running" in cli("status", code=None).out
    assert "GET" not in cloud.sh(only, "journalctl -u web")


def test_an_unnamed_key_is_found_in_a_crowded_agent_on_the_port_of_the_users_settings(
    cli, cloud, machines, crowded_agent
):
    (only,) = machines("admin")
    address = cloud.describe(only)["PublicIpAddress"]
    cloud.sh(only, "echo Port 2222 > /etc/ssh/sshd_config.d/port.conf; systemctl restart ssh")
    (group,) = cloud.ec2.describe_security_groups(GroupNames=["default"])["SecurityGroups"]
    rule = {"IpProtocol": "tcp", "FromPort": 2222, "ToPort": 2222, "CidrIp": "198.18.0.0/15"}
    cloud.ec2.authorize_security_group_ingress(GroupId=group["GroupId"], **rule)
    # ssh finds its own configuration through the password file, whatever HOME says.
    cli.write("settings", f"Host lab.invalid\nHostName {address}\nPort 2222\nUser admin\n")
    cli.write("bin/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {cli.folder}/settings "$@"\n')
    (cli.folder / "bin" / "ssh").chmod(0o755)
    cli.env["PATH"] = f"{cli.folder}/bin:{os.environ['PATH']}"
    cli.write("cluster.yaml", "instances: [{ip: lab.invalid}]")
    cli.write("ping.yml", "- {hosts: all, gather_facts: false, tasks: [ping: {}]}")
    cli.run(["ssh-add", "lab.pem"])
    assert cli("run", "--on", "0", "--", "whoami").out == "admin\n"
    assert "ok=1" in cli("playbook", "ping.yml").out

    cloud.sh(only, "rm ~admin/.ssh/authorized_keys")
    assert "it took none of the keys" in cli("run", "--", "true", code=1).text


def test_what_is_wrong_with_a_machine_is_named(cli, cloud, machines):
    (only,) = machines("ana", prefix="~/work")
    cloud.sh(only, "su ana -c 'mkdir ~/work; touch ~/work/thesis.tex'")
    assert "/home/ana/work holds other files" in cli("up", code=1).out
    cli("destroy", "-y", code=1)
    assert cloud.sh(only, "ls /home/ana/work") == "thesis.tex"

    cloud.sh(only, "rm /home/ana/.ssh/authorized_keys")
    assert "lab.pem was refused for ana" in cli("up", code=1).out

    cloud.sh(only, "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
    assert "host key has changed" in cli("up", code=1).out

    (cli.folder / "lab.pem").chmod(0o644)
    assert "chmod 600" in cli("up", code=2).err
