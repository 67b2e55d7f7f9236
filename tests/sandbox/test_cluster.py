"""One cluster on the local EC2, from `up` to `destroy`. The tests run in order."""

import json
import os
import re
import shlex
import signal
import time
import urllib.error
import urllib.request
from pathlib import Path

import pexpect
import psutil
import pytest
from support.cli import BIN, Cli, eventually, read_until
from support.cloud import assert_in_sandbox
from support.processes import command_lines, has_ended, kill
from support.scenarios import another_user_gets_nowhere

import daskops

NODE = "/opt/daskops/node"
AWKWARD = "a b 'c' \"d\" 100% $HOME {{ 7 * 7 }} %(here)s; é"
SPEC = f"""\
name: spine
tags: {{version: 3.10, code: 007, ready: no, note: {json.dumps(AWKWARD)}}}
workers:
  default: {{count: 2, nprocs: 3, nthreads: 1, options: {{resources: "slot=1"}}}}
env: {{AWKWARD: {json.dumps(AWKWARD)}}}
dask: {{distributed.worker.memory.target: 0.55}}
"""
PROCESSES = "pgrep -u daskops -f 'supervisord|libexec/dask|jupyter-lab|share_server' | sort"


@pytest.fixture(scope="module")
def first_up(shared_cli):
    shared_cli.write("cluster.yaml", SPEC)
    return shared_cli("up")


@pytest.fixture
def cli(shared_cli, first_up):
    return shared_cli


@pytest.fixture(scope="module")
def ids(shared_cli, first_up):
    return shared_cli("status", "--json").column("instance_id")


def test_up_prints_a_row_per_node_and_what_to_do_next(first_up):
    rows = [line.split() for line in first_up.out.splitlines() if line.startswith("node-")]
    assert [(r[0], r[1], r[5], r[6], r[7]) for r in rows] == [
        ("node-0", "head", "0", "0", "ready"),
        ("node-1", "worker", "0", "3", "ready"),
        ("node-2", "worker", "0", "3", "ready"),
    ]
    assert 'daskops.connect("spine")' in first_up.out
    assert first_up.out.rstrip().endswith("daskops destroy --name spine")
    assert "stops after 1h without use" in first_up.out and "max_lifetime: off" in first_up.out
    assert "node-1: role conda" in first_up.err
    assert "\x1b" not in first_up.text
    assert "by hand" not in first_up.text


def test_instances_are_tagged_encrypted_and_closed(cloud, ids):
    for instance, role in zip(map(cloud.describe, ids), ["head", "worker", "worker"], strict=True):
        tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
        assert (tags["daskops:role"], tags["daskops:format"]) == (role, "1")
        assert [tags[k] for k in ("version", "code", "ready", "note")] == [
            "3.10",
            "007",
            "no",
            AWKWARD,
        ]
        assert instance["MetadataOptions"]["HttpTokens"] == "required"
        (disk,) = instance["BlockDeviceMappings"]
        (volume,) = cloud.ec2.describe_volumes(VolumeIds=[disk["Ebs"]["VolumeId"]])["Volumes"]
        assert (disk["DeviceName"], disk["Ebs"]["DeleteOnTermination"]) == ("/dev/xvda", True)
        assert (volume["Encrypted"], volume["VolumeType"]) == (True, "gp3")
        assert {"Key": "daskops:cluster", "Value": "spine"} in volume["Tags"]
    assert len({cloud.describe(each)["ClientToken"] for each in ids}) == 2
    group_id = instance["NetworkInterfaces"][0]["Groups"][0]["GroupId"]
    rules = cloud.ec2.describe_security_groups(GroupIds=[group_id])["SecurityGroups"][0]
    outside = [(r["FromPort"], x["CidrIp"]) for r in rules["IpPermissions"] for x in r["IpRanges"]]
    assert outside == [(22, "198.18.0.1/32")]


def test_a_client_computes_on_all_six_workers_with_the_specs_settings(cli):
    result = cli.python("""if True:
        import json, os, warnings, dask, dask.array as da, dask.dataframe as dd, daskops, psutil
        warnings.simplefilter("error", UserWarning)
        with daskops.connect("spine") as client:
            total = da.arange(1001, chunks=100).sum().compute()
            mean = dd.from_dict({"x": range(10)}, npartitions=3).x.mean().compute()
            sent = client.submit(sum, client.scatter(tuple(range(5))), resources={"slot": 1})
            seen = client.run(lambda: [
                os.environ["AWKWARD"], dask.config.get("distributed.worker.memory.target"),
                __import__("bokeh").__name__, dask.__version__,
            ])
            print(json.dumps([int(total), float(mean), sent.result(), list(seen.values())]))
        assert not psutil.Process().children()
    """)
    import dask

    assert result.json == [500500, 4.5, 10, [[AWKWARD, 0.55, "bokeh", dask.__version__]] * 6]
    assert result.err == ""


@pytest.mark.parametrize(("command", "ran"), [("up", 1), ("provision --force", 12)])
def test_a_second_run_changes_and_restarts_nothing(cli, cloud, ids, command, ran):
    before = [cloud.sh(each, PROCESSES) for each in ids]
    result = cli(*command.split(), "--json")
    assert result.json["ok"] and result.column("status") == ["ready"] * 3
    assert [tasks["changed"] for tasks in result.column("tasks")] == [0, 0, 0]
    assert [tasks["ok"] for tasks in result.column("tasks")[1:]] == [ran] * 2
    assert [cloud.sh(each, PROCESSES) for each in ids] == before
    assert all(before)


def test_services_are_unprivileged_with_a_raised_file_limit(cloud, ids):
    for each in ids:
        assert cloud.sh(each, "pgrep -u root -f '[s]upervisord|libexec/[d]ask'", check=False) == ""
        limits = cloud.sh(
            each, "grep 'open files' /proc/$(pgrep -of 'libexec/[d]ask')/limits"
        ).split()
        assert int(limits[3]) == int(limits[4]) > 1024
        assert "not allowed" in cloud.sh(each, "sudo -l -U daskops")


def test_whatever_listens_beyond_loopback_demands_the_certificate(cloud, ids):
    knock = """if True:
        import socket, ssl, sys
        context = ssl._create_unverified_context()
        host, _, port = sys.argv[1].rpartition(":")
        try:
            with context.wrap_socket(socket.create_connection((host, port), 5)) as peer:
                print("answered" if peer.recv(1) else "refused")
        except (ssl.SSLError, ConnectionResetError):
            print("refused")
    """
    for each in ids[:2]:
        listening = [line.split()[3] for line in cloud.sh(each, "ss -Hltn").splitlines()]
        exposed = [
            a for a in listening if not a.startswith(("127.", "169.254.")) and not a.endswith(":22")
        ]
        assert exposed
        for address in exposed:
            assert address.startswith(cloud.describe(each)["PrivateIpAddress"] + ":")
            assert cloud.sh(ids[2], shlex.join(["python3", "-c", knock, address])) == "refused"


def test_from_outside_only_ssh_answers_and_only_to_the_allowed_address(cli, cloud, ids, tmp_path):
    scan = """if True:
        import socket, sys, time
        targets = [(host, int(port)) for host, port in (a.split(":") for a in sys.argv[1:])]
        knocks = [socket.socket() for _ in targets]
        for knock, target in zip(knocks, targets):
            knock.setblocking(False)
            knock.connect_ex(target)
        time.sleep(2)
        answered = [t for knock, t in zip(knocks, targets) if knock.connect_ex(t) in (0, 106)]
        print(*("%s:%d" % each for each in answered))
    """
    (outsider,) = (each["InstanceId"] for each in cloud.machines(1, tmp_path / "key"))
    cloud.sh(ids[1], "systemd-run --unit=careless python3 -m http.server 9999")
    eventually(lambda: ":9999" in cloud.sh(ids[1], "ss -Hltn"))
    targets = []
    for each in ids:
        ports = {
            row.split()[3].rpartition(":")[2] for row in cloud.sh(each, "ss -Hltn").splitlines()
        }
        for address in map(cloud.describe(each).get, ("PublicIpAddress", "PrivateIpAddress")):
            assert_in_sandbox(address)
            targets += [f"{address}:{port}" for port in ports]
    argv = ["python3", "-c", scan, *targets]
    assert cli.run(argv).out.split() == [each for each in targets if each.endswith(":22")]
    assert cloud.sh(outsider, shlex.join(argv)) == ""
    assert ":9999" in cloud.sh(ids[2], shlex.join(argv))
    cloud.sh(ids[1], "systemctl stop careless")
    cloud.terminate([outsider])


def test_another_user_of_the_head_cannot_run_code(cloud, ids):
    another_user_gets_nowhere(cloud, ids[0], NODE, "/home/daskops")


def test_a_wrong_key_is_named_at_the_first_refusal(cli, cloud, ids, tmp_path):
    other = Cli(tmp_path, cli.env)
    other.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "wrong"])
    attempts = "journalctl -u ssh | grep -c 'closed by authenticating user' || true"
    before = int(cloud.sh(ids[0], attempts))
    assert (
        "wrong was refused for admin"
        in other("ssh", "--name", "spine", "--key", "wrong", code=1).err
    )
    assert int(cloud.sh(ids[0], attempts)) == before + 1


def test_a_client_with_another_clusters_certificate_is_refused(cloud, ids):
    from daskops.state import credentials

    address = cloud.describe(ids[0])["PrivateIpAddress"]
    knock = """if True:
        import sys, distributed as d
        address, ca, cert, key = sys.argv[1:]
        security = d.Security(tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
        for url, options in ((f"tls://{address}", {"security": security}), (address, {})):
            try:
                print(len(d.Client(url, timeout=3, **options).nthreads()))
            except (OSError, d.comm.core.FatalCommClosedError):
                print("refused")
    """
    python = [f"{NODE}/env/bin/python", "-c", knock, f"{address}:8786", f"{NODE}/etc/ca.pem"]
    other = credentials.certificates()
    ours = [f"{NODE}/etc/cert.pem", f"{NODE}/etc/key.pem"]
    for identity, first in ((ours, "6"), ([other["cert.pem"], other["key.pem"]], "refused")):
        assert cloud.sh(ids[1], shlex.join(python + identity)).split() == [first, "refused"]


def test_peers_that_vanish_cost_the_scheduler_no_other_connection(cli):
    source = """if True:
        import socket, struct, dask
        from distributed import Client, Security
        context = Security().get_connection_args("client")["ssl_context"]
        host = dask.config.get("scheduler-address").split("/")[2].split(":")[0]
        client = Client()
        before = set(client.nthreads())
        for number in range(100):
            with context.wrap_socket(socket.create_connection((host, 8786))) as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            assert sum(client.gather(client.map(abs, range(6), pure=False))) == 15
        print(len(before & set(client.nthreads())))
    """
    assert cli("ssh", "--", "python", "-c", source).out == "6\n"


def test_jupyter_needs_its_token_and_the_dashboard_answers(cli):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with cli.start("notebook", "--no-browser") as tunnel:
        try:
            base, _, token = tunnel.stdout.readline().strip().partition("/lab?token=")
            with pytest.raises(urllib.error.HTTPError, match="403"):
                direct.open(f"{base}/api/contents")
            listing = json.load(direct.open(f"{base}/api/contents?token={token}"))
            assert [each["name"] for each in listing["content"]] == ["getting-started.ipynb"]
        finally:
            tunnel.send_signal(signal.SIGINT)
    assert len(token) >= 32 and token not in cli("logs", "--lines", "1000").text
    with cli.start("dashboard", "--no-browser") as tunnel:
        try:
            assert b"Bokeh" in direct.open(tunnel.stdout.readline()).read()
        finally:
            tunnel.send_signal(signal.SIGINT)


def test_the_example_notebook_computes_with_a_bare_client(cli):
    run = "jupyter nbconvert --execute --to markdown --stdout /home/daskops/getting-started.ipynb"
    as_jupyter = ["sudo", "-iu", "daskops", f"{NODE}/bin/activated", *run.split()]
    page = cli("ssh", "--", *as_jupyter).out
    assert re.search(r"^ +2\.0$", page, re.M) and ":8786" in page


def test_ssh_runs_in_the_environment_and_keeps_arguments_and_exit_code(cli, cloud, ids):
    source = "import sys, distributed as d; print(len(d.Client().nthreads()), sys.argv[1]); exit(7)"
    assert cli("ssh", "2", "--", "python", "-c", source, AWKWARD, code=7).out == f"6 {AWKWARD}\n"
    assert cli("ssh", ids[1], "--", "hostname").out.strip() == cloud.sh(ids[1], "hostname")
    assert "node-0, node-1, node-2" in cli("ssh", "node-9", code=2).err


def test_logs(cli):
    assert "Scheduler at:" in cli("logs", "--lines", "5000").out
    assert "Registered to:" in cli("logs", "node-1").out


def test_list(cli):
    (listed,) = [each for each in cli("list", "--json").json["clusters"] if each["name"] == "spine"]
    assert (listed["nodes"], listed["running"], listed["region"]) == (3, 3, "us-east-1")


def test_the_inventory_plugin_works_from_plain_ansible(cli, ids):
    cli.write("spine.daskops_ec2.yml", "plugin: daskops_ec2\ncluster: spine\n")
    plugins = f"ANSIBLE_INVENTORY_PLUGINS={daskops.ansible_root() / 'inventory_plugins'}"
    tool = ["env", plugins, "LC_ALL=C.UTF-8"]
    source = ["-i", "spine.daskops_ec2.yml"]
    listing = cli.run([*tool, BIN / "ansible-inventory", *source, "--list"]).json
    assert listing["head"]["hosts"] == ids[:1]
    assert listing["workers"]["hosts"] == listing["workers_default"]["hosts"] == ids[1:]
    assert cli.run([*tool, BIN / "ansible", *source, "all", "-m", "ping"]).out.count("pong") == 3
    assert (
        "cluster's name" in cli.run([*tool, BIN / "ansible-doc", "-tinventory", "daskops_ec2"]).out
    )


def test_workers_that_are_busy_count_as_ready(cli):
    result = cli.python(f"""if True:
        import subprocess, time, daskops
        def wait():
            import pathlib
            while not pathlib.Path("/tmp/go").exists():
                time.sleep(0.1)
        with daskops.connect() as client:
            tasks = [client.submit(wait, pure=False, workers=[w]) for w in client.nthreads()]
            time.sleep(1)
            subprocess.run([{str(cli.program)!r}, "status", "--json"])
            client.run(lambda: open("/tmp/go", "w").close())
            client.gather(tasks)
    """)
    assert result.column("status") == ["ready"] * 3


def test_a_terminal_gets_live_progress(cli):
    env = cli.variables | {"TERM": "xterm"}
    shown, code = pexpect.run(f"{cli.program} status", cwd=cli.folder, env=env, withexitstatus=True)
    assert code == 0
    assert b"\x1b[?25l" in shown and b"\x1b[?25h" in shown  # the cursor is hidden, then given back
    assert re.search(rb"node-2 +checking that it computes", shown)


def test_a_worker_without_sshd_is_one_row_and_provision_brings_it_back(cli, cloud, ids):
    cloud.sh(ids[1], "systemctl stop ssh daskops")
    result = cli("up", "--json", code=3)
    assert result.column("status") == ["ready", "unreachable", "ready"]
    assert result.rows["node-1"]["error"]["message"] == "Connection refused on port 22"
    assert "3 of 6 workers registered" in result.json["error"]
    last = result.err.splitlines()[-3:]
    assert "3 instances" in last[0] and "repair" in last[1] and "daskops destroy" in last[2]
    assert "node-1: ssh: Connection refused on port 22" in cli("status", code=3).out
    cloud.sh(ids[1], "systemctl start ssh")
    result = cli("provision", "--json")
    assert result.column("workers") == [0, 3, 3]
    assert list(result.changed) == ["node-1"]


def test_workers_return_after_the_scheduler_restarts(cli):
    cli("ssh", "--", "supervisorctl", "restart", "scheduler")
    eventually(lambda: cli("status", "--json", code=None).column("workers") == [0, 3, 3], 120)


def test_one_worker_process_comes_back_without_disturbing_its_siblings(cli):
    result = cli.python("""if True:
        import time, daskops
        with daskops.connect() as client:
            before = set(client.nthreads())
            client.retire_workers([min(before)], close_workers=True)
            client.wait_for_workers(6, timeout=60)
            print(len(before & set(client.nthreads())))
    """)
    assert result.out == "5\n"


def test_services_survive_a_reboot(cli, cloud, ids):
    for each in ids[:2]:
        cloud.sh(each, "touch /run/before-reboot; reboot", check=False)
    for each in ids[:2]:
        eventually(lambda i=each: cloud.sh(i, "test -e /run/before-reboot || echo up", False))
    eventually(lambda: cli("status", code=None).code == 0, 120)


def test_when_ansible_is_killed_every_node_has_a_row_and_a_cause(cli):
    with cli.start("provision", "--force", "--json") as command:
        read_until(command, "node-0: role cluster")
        children = command_lines(command.pid, recursive=False)
        kill(each for each, line in children.items() if "ansible-playbook" in " ".join(line))
        out, err = command.communicate()
    assert command.returncode == 1 and "Traceback" not in err
    rows = json.loads(out)["nodes"]
    assert [row["status"] for row in rows] == ["failed"] * 3
    assert "killed" in rows[0]["error"]["message"] and all(row["error"] for row in rows)


def test_ctrl_c_ends_the_command_and_its_children_and_says_what_is_billed(cli):
    with cli.start("provision", "--force") as command:
        read_until(command, "node-0: role cluster")
        children = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(signal.SIGINT)
        err = command.communicate()[1]
    assert command.returncode == 130 and "3 instances still running" in err
    time.sleep(0.5)
    assert [c for c in children if not has_ended(c)] == []


def test_the_state_folder_is_private_and_holds_no_run_files(cli):
    (folder,) = (cli.home / "clusters").iterdir()
    cli("provision", "node-1")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir() if path.is_file()} == {0o600}
    assert not (folder / "runs").exists()


@pytest.mark.slow
def test_up_starts_a_stopped_node(cli, cloud, ids):
    cloud.ec2.stop_instances(InstanceIds=ids[2:])
    cloud.wait(ids[2], "stopped")
    assert cli("status", "--json", code=3).column("status") == ["ready", "ready", "stopped"]
    result = cli("up", "--json")
    assert result.column("instance_id") == ids
    assert result.rows["node-2"]["address"] == cloud.describe(ids[2])["PublicIpAddress"]


def test_editing_the_name_does_not_quietly_launch_a_second_cluster(cli, cloud):
    cli.write("cluster.yaml", SPEC.replace("spine", "renamed"))
    assert "daskops destroy --name spine --region us-east-1" in cli("up", code=2).err
    assert cloud.instances("renamed") == []
    cli.write("cluster.yaml", "a: [typo")
    assert "without the file" in cli("status", "--name", "spine").err
    cli.write("cluster.yaml", SPEC)


@pytest.mark.slow
def test_a_second_machine_takes_the_record_from_a_stopped_head(cli, cloud, ids, tmp_path):
    (key,) = cli.home.glob("clusters/*/ssh-key")
    other = Cli(tmp_path, cli.env)
    other.write("cluster.yaml", f"{SPEC}ssh: {{key: '{key}'}}")
    certificate = cloud.sh(ids[0], f"cat {NODE}/etc/cert.pem")
    cloud.ec2.stop_instances(InstanceIds=ids[:1])
    cloud.wait(ids[0], "stopped")
    assert other("provision", "--json", code=1).column("status")[0] == "stopped"
    assert "Solving" not in other("up").err
    assert cloud.sh(ids[0], f"cat {NODE}/etc/cert.pem") == certificate


@pytest.mark.slow
def test_a_restart_that_a_partial_run_left_over_is_still_asked_about(cli):
    cli.write("cluster.yaml", SPEC.replace("slot=1", "slot=2"))
    assert list(cli("provision", "node-1", "--json").changed) == ["node-0", "node-1"]
    cli.python("import daskops; c = daskops.connect(); c.publish_dataset(x=c.scatter(1))")
    cli.python(
        "import daskops as d, time; c = d.connect(); c.publish_dataset(y=c.submit(time.sleep, 600))"
    )
    assert "1 unfinished task, 1 held result" in cli("provision", code=2).err


def test_up_asks_before_it_drops_a_worker(cli):
    assert "This terminates 1 worker" in cli("up", "--workers", "1", code=2).err


def test_destroy_needs_consent_and_saves_the_notebooks(cli, cloud, ids):
    cloud.sh(
        ids[0],
        "cd /home/daskops; mkdir 'my work'; echo '{}' > 'my work/é.ipynb'; echo 1,2 > data.csv; "
        "truncate -s 101M huge.py; echo 'print(1)' > /home/admin/job.py",
    )
    question = cli("destroy", code=2).err
    assert all(each in question for each in [*ids, "--yes", "huge.py", "1 other file"])
    assert len(cloud.instances("spine")) == 3
    result = cli("destroy", "--yes", "--json")
    assert result.column("status") == ["removed"] * 3
    saved = Path(re.search(r"from the head in (.*)", result.err)[1])
    files = {os.path.relpath(p, saved): p.read_text() for p in saved.rglob("*") if p.is_file()}
    assert files == {"notebooks/my work/é.ipynb": "{}\n", "home/job.py": "print(1)\n"}
    assert cloud.instances("spine") == []
    assert list((cli.home / "clusters").iterdir()) == []
    assert f"account {cloud.account}, region us-east-1" in cli("destroy", "-y", code=1).err
    cli("destroy", "-y", "--missing-ok")
