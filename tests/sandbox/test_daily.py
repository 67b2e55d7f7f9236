"""A day's work on one cluster that dask-ec2's flags launched. The tests run in order."""

import json
import re
import shutil
import signal
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import psutil
import pytest
from support import browser
from support.cli import BIN, ROOT, Cli, eventually
from support.processes import command_lines, kill
from support.scenarios import NODE, ids

from daskops.sandbox import control, network

AWKWARD = "a b 'c' \"d\" 100% $HOME {{ 7 * 7 }} %(here)s; é"
SPEC = f"""\
name: daily
environment: requirements.txt
s3: {{read: s3://inputs/raw/, write: [results]}}
roles:
- {{path: roles/motd, vars: {{motd_contact: {json.dumps(AWKWARD)}}}}}
- {{path: roles/stock, groups: [workers]}}
"""
STOCK = """\
- block:
  - fail: {msg: expected}
  rescue:
  - copy: {content: "{{ ansible_os_family }}", dest: /etc/stock}
- fail: {msg: the licence server is down}
  when: ansible_local.broken is defined
"""
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def first_up(shared_cli):
    cli = shared_cli
    shutil.copytree(ROOT / "examples" / "roles", cli.folder / "roles")
    cli.write("roles/stock/tasks/main.yml", STOCK)
    cli.write("requirements.txt", "dask")
    cli.write("lab.yaml", SPEC)
    cli.env["CLUSTERFILE"] = "lab.yaml"
    flags = "--count 2 --type m6i.large --volume-size 30 --volume-type gp2 --region-name us-east-1"
    return cli("up", *flags.split(), "--tags", "lab:imaging,url:https://a.invalid", "--json")


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


@pytest.fixture
def nodes(first_up):
    return list(ids(first_up).values())


def test_dask_ec2s_flags_keep_their_meanings(cloud, first_up, nodes):
    assert first_up.column("role") == ["head", "worker"]
    assert first_up.column("instance_type") == ["m6i.large"] * 2
    (volume,) = cloud.ec2.describe_volumes(
        Filters=[{"Name": "attachment.instance-id", "Values": nodes[1:]}]
    )["Volumes"]
    assert (volume["Size"], volume["VolumeType"]) == (30, "gp2")
    assert {"Key": "url", "Value": "https://a.invalid"} in volume["Tags"]


def test_own_roles_run_with_facts_templates_and_handlers(cloud, nodes):
    for each in nodes:
        assert cloud.sh(each, "cat /etc/motd").endswith(f"runs Debian. Questions go to {AWKWARD}.")
        assert cloud.sh(each, "cat /var/log/motd-changes").endswith(AWKWARD)
    assert [cloud.sh(each, "cat /etc/stock", check=False) for each in nodes] == ["", "Debian"]


def test_a_later_node_gets_the_roles_that_were_kept_and_their_failures_are_rows(cli, cloud, nodes):
    shutil.rmtree(cli.folder / "roles")
    late = ids(cli("scale", "2", "--json"))["node-2"]
    assert cloud.sh(late, "cat /etc/stock") == "Debian"
    cloud.sh(late, "mkdir -p /etc/ansible/facts.d; echo 1 > /etc/ansible/facts.d/broken.fact")
    result = cli("provision", "--json", code=3)
    assert result.changed == {} and result.column("status") == ["ready", "ready", "failed"]
    error = result.rows["node-2"]["error"]
    assert (error["step"], error["message"]) == ("stock : fail", "the licence server is down")


def test_any_playbook_gets_the_cluster(cli, nodes):
    task = "{debug: {msg: '{{ daskops_node }} is {{ ansible_facts.distribution }} {{ word }}'}}"
    cli.write("site.yml", f"- {{hosts: workers, tasks: [{task}]}}")
    said = cli("playbook", "site.yml", "--", "-e", "word=too", "--limit", nodes[1]).out
    assert "node-1 is Debian too" in said and "node-2" not in said
    cli.write("hosts.yml", cli("inventory").out)
    ping = [
        "env",
        "LC_ALL=C.UTF-8",
        BIN / "ansible",
        "-i",
        "hosts.yml",
        "workers_default",
        "-m",
        "ping",
    ]
    assert cli.run(ping).out.count("pong") == 2


def test_run_gives_every_node_a_row_and_keeps_arguments_and_exit_codes(cli, cloud, nodes):
    show = ["python", "-c", "import sys, distributed; print(sys.argv[1])", AWKWARD]
    assert cli("run", "--json", "--", *show).column("stdout") == [f"{AWKWARD}\n"] * 3
    assert cli("run", "--on", "1", "--", "sudo", "whoami").out == "root\n"
    cloud.sh(nodes[1], "systemctl stop ssh")
    table = cli("run", "--", "sh", "-c", "echo hi; test -e /etc/stock || exit 7", code=7).out
    cloud.sh(nodes[1], "systemctl start ssh")
    assert "node-2: hi" in table
    rows = [line.split()[3:5] for line in table.splitlines()[-3:]]
    assert rows == [["7", "failed"], ["-", "unreachable"], ["0", "ok"]]


def test_ctrl_c_ends_the_remote_command(cli, cloud, nodes):
    with cli.start("run", "--", "sh", "-c", "echo going; exec sleep 4321") as command:
        for _ in range(3):
            command.stdout.readline()
        command.send_signal(signal.SIGINT)
        command.communicate()
    assert command.returncode == 130
    eventually(lambda: not cloud.sh(nodes[1], "pgrep -x sleep", check=False), 10)


def test_put_and_get_keep_names_and_contents(cli):
    cli.write(f"data/{AWKWARD}", "1")
    cli.write("helpers.py", "VALUE = 'shared'")
    assert cli("put", "data", "helpers.py", ".", "--json").column("exit_code") == [0] * 3
    cli("get", "--on", "workers", f"data/{AWKWARD}", "back")
    assert [(cli.folder / "back" / f"node-{n}" / AWKWARD).read_text() for n in (1, 2)] == ["1"] * 2
    assert "No such file" in cli("get", "helpers.py", "absent", "kept/", code=1).out
    assert list((cli.folder / "kept").iterdir()) == []
    assert "--sudo" in cli("put", "helpers.py", "/opt/", code=1).out
    assert "Cannot read" in cli("put", "absent", code=2).err


def test_a_transfer_that_stands_still_is_given_up_on_and_holds_up_no_other(cli, cloud, nodes):
    python = cloud.sh(nodes[1], "readlink -f /usr/bin/python3")
    cloud.sh(nodes[1], f"mv {python} {python}.real")
    script = f'#!/bin/sh\ncase $2 in *daskops-files*) exec sleep 100; esac\nexec {python}.real "$@"'
    cloud.sh(nodes[1], f"echo '{script}' > {python}; chmod +x {python}")
    try:
        for command in (["put", "helpers.py"], ["get", "helpers.py", "stalled"]):
            result = cli(*command, "--on", "workers", "--timeout", "4", "--json", code=3)
            assert result.column("exit_code") == [None, 0]
            assert "no byte moved for 4 s" in result.rows["node-1"]["error"]["message"]
    finally:
        cloud.sh(nodes[1], f"mv {python}.real {python}; pkill -x sleep")
    assert [path.parent.name for path in cli.folder.glob("stalled/*/*")] == ["node-2"]


def test_a_submitted_script_outlives_the_command_and_can_be_fetched(cli, cloud, nodes):
    script = """import os, sys, time, helpers
from distributed import Client
print("started", sys.argv[1])
while not os.path.exists("go"):
    time.sleep(0.1)
print(Client().submit(lambda: open("helpers.py").read()).result(), helpers.VALUE)
sys.exit(5)
"""
    cli.write("my job.py", script)
    with cli.start("submit", "my job.py", "--", AWKWARD) as command:
        assert command.stdout.readline() == f"started {AWKWARD}\n"
        kill([command, *command_lines(command.pid)])
    eventually(
        lambda: "submitted job" in cloud.sh(nodes[0], "cat /run/daskops-watchdog/state.json")
    )
    assert "running" in cli("jobs").out
    cloud.sh(nodes[0], "touch ~daskops/go")
    assert cli("jobs", "1", code=5).out == f"started {AWKWARD}\nVALUE = 'shared' shared\n"

    (cli.folder / "windows.sh").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\nsleep 600\r\n")
    assert cli("submit", "--detach", "windows.sh").out == "2\n"
    assert cli("jobs", "2", "--cancel", "--json").json["jobs"][0]["exit_code"] == 143


def test_logs_follow(cli, cloud, nodes):
    with cli.start("logs", "1", "-f", "-n", "1") as command:
        command.stdout.readline()
        cloud.sh(nodes[1], f"echo a new line >> {NODE}/log/worker.log")
        assert any(line == "a new line\n" for line in command.stdout)
        command.kill()


def test_the_dashboard_and_a_notebook_work_in_a_browser_after_a_dropped_connection(cli, nodes):
    def url_after_a_drop(command):
        url = command.stdout.readline().strip()
        (ssh,) = psutil.Process(command.pid).children()
        ssh.kill()
        eventually(lambda: [c for c in psutil.Process(command.pid).children() if c != ssh])
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", urlsplit(url).port)) == 0)
        return url

    with (
        cli.start("dashboard", "--no-browser") as dashboard,
        cli.start("notebook", "--no-browser") as notebook,
    ):
        try:
            with browser.page() as tab:
                tab.goto(url_after_a_drop(dashboard).replace("/status", "/workers"))
                tab.get_by_text("Total (2)").first.wait_for()
                assert tab.get_by_text(nodes[1]).count() > 0
                assert (
                    browser.run_a_cell(tab, url_after_a_drop(notebook)) == "2 workers computed 1024"
                )
        finally:
            dashboard.kill()
            notebook.kill()


def test_workers_use_s3_through_a_role_for_just_those_buckets(cli, cloud, nodes):
    iam = cloud.client("iam")
    (role,) = iam.list_roles(PathPrefix="/daskops/")["Roles"]
    assert {"Key": "daskops:cluster", "Value": "daily"} in iam.list_role_tags(
        RoleName=role["RoleName"]
    )["Tags"]
    policy = iam.get_role_policy(RoleName=role["RoleName"], PolicyName="s3")["PolicyDocument"]
    allowed = {
        each["Action"][0]: [r.rpartition(":")[2] for r in each["Resource"]]
        for each in policy["Statement"]
    }
    assert allowed == {
        "s3:ListBucket": ["inputs", "results"],
        "s3:GetObject": ["inputs/raw/*", "results/*"],
        "s3:PutObject": ["results/*"],
    }

    class Relay(socketserver.BaseRequestHandler):
        """Lets the nodes reach the sandbox's S3, which listens on loopback."""

        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(control.endpoint()).port)) as api:
                threading.Thread(target=self.copy, args=(self.request, api), daemon=True).start()
                self.copy(api, self.request)

        def copy(self, source, target):
            while chunk := source.recv(65536):
                target.sendall(chunk)

    s3 = cloud.client("s3")
    bucket = f"results-{cloud.account}"
    s3.create_bucket(Bucket=bucket)
    assert cloud.sh(nodes[1], f"ip route get {network.METADATA}").startswith("local ")
    with socketserver.ThreadingTCPServer((str(network.GATEWAY), 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = "http://{}:{}".format(*relay.server_address)
        write = f"import s3fs; s3fs.S3FileSystem(endpoint_url='{url}').pipe('{bucket}/a', b'ok')"
        cli("run", "--on", "1", "--", "python", "-c", write)
        relay.shutdown()
    assert s3.get_object(Bucket=bucket, Key="a")["Body"].read() == b"ok"
    assert cloud.sh(nodes[1], f"grep -rlE 'AWS_SECRET|{cloud.account}' {NODE}/ /home", False) == ""


def test_a_colleague_attaches_by_name_and_cannot_hit_it_by_accident(cli, cloud, tmp_path):
    colleague = Cli(tmp_path, dict(cloud.variables))
    iam = cloud.client("iam")
    iam.create_user(UserName="ben")
    keys = iam.create_access_key(UserName="ben")["AccessKey"]
    colleague.env["AWS_ACCESS_KEY_ID"] = keys["AccessKeyId"]
    assert "pass --owner" in colleague("destroy", "--name", "daily", "--yes", code=1).err
    assert "Launch the head" in colleague("up", "--name", "daily", "--dry-run").out

    told = cli("share").out.splitlines()
    shutil.copy(told[1].strip(), tmp_path / "KEY")
    assert colleague(*told[-1].split()[1:], "--json").column("workers") == [0, 1, 1]
    compute = "import daskops; print(daskops.connect('daily').submit(abs, -4).result())"
    assert colleague.python(compute).out == "4\n"
    assert "Pass --owner" in colleague("destroy", "--name", "daily", "--yes", code=2).err
    owner = told[-1].split()[7]
    assert "Launch" not in colleague("up", "--name", "daily", "--owner", owner, "--dry-run").out

    colleague("scale", "1", "--name", "daily", "--owner", owner, "--yes")
    (tmp_path / "KEY").unlink()
    for _ in range(2):
        assert cli("status", "--json").column("workers") == [0, 1]


def test_destroy_takes_the_role_too(cli, cloud):
    spec = (cli.folder / "lab.yaml").read_text()
    cloud.client("iam").create_instance_profile(InstanceProfileName="other")
    cli.write("lab.yaml", re.sub(r"s3: .*", "instance_profile: other", spec))
    assert "cannot change to another" in cli("up", code=2).err
    cloud.client("iam").delete_instance_profile(InstanceProfileName="other")
    cli("destroy", "-y")
    iam = cloud.client("iam")
    assert iam.list_roles()["Roles"] == iam.list_instance_profiles()["InstanceProfiles"] == []
