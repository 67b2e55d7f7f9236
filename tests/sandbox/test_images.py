"""Baked images, and images made by hand from a running head. The tests run in order."""

import base64
import shlex
import signal

import pytest
from support.cli import Cli, eventually, read_until
from support.registry import PASSWORD, Registry
from support.secrets import Watch

from daskops.sandbox import images, network

NODE = "/opt/daskops/node"
AWS_KEYS = {"AWS_SECRET_ACCESS_KEY": "marker-aws-key", "AWS_SESSION_TOKEN": "marker-aws-token"}
IDENTITY = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub"


@pytest.fixture(scope="module")
def registry(cloud):
    with Registry(str(network.GATEWAY)) as server:
        server.add("private", "1.0")
        server.add("private", "2.0")
        yield server


@pytest.fixture(scope="module")
def cli(shared_cli, registry):
    # Through the proxy, the registry sees every download that a node makes.
    packages = f"{{pypi_extra_indexes: [{registry.url}/simple], proxy: {registry.url}}}"
    spec = f"name: baked\nworkers: 1\nenvironment: requirements.txt\npackages: {packages}\n"
    for name in ("baked", "late"):
        task = f"- copy: {{content: x, dest: /opt/{name}-role}}"
        shared_cli.write(f"roles/{name}/tasks/main.yml", task)
    shared_cli.write("cluster.yaml", spec + "roles: [{path: roles/baked, bake: true}, roles/late]")
    shared_cli.write("requirements.txt", "private==1.0")
    (shared_cli.folder / "tmp").mkdir()
    shared_cli.env |= AWS_KEYS | {"TMPDIR": str(shared_cli.folder / "tmp")}
    return shared_cli


@pytest.fixture(scope="module")
def watch(cli):
    watching = Watch((cli.folder / "tmp", "**/*"), (cli.home, "clusters/*/runs/**/*"))
    yield watching
    watching.stop()


def in_image(cli, image_id, script):
    run = ["podman", "--runtime=runc", "run", "--rm", "--network=none"]
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    return cli.run([*run, *limits, images.captured(image_id), "sh", "-c", script], None).text


@pytest.mark.slow
def test_a_failed_or_interrupted_bake_leaves_nothing(cli, cloud, registry):
    before = cloud.everything()
    registry.faults = [404]
    assert "private-1.0" in cli("bake", "imaging", code=1).err
    assert cloud.everything() == before
    with cli.start("bake", "imaging") as command:
        read_until(command, "role system")
        command.send_signal(signal.SIGINT)
        command.communicate()
    assert command.returncode == 130
    eventually(
        lambda: not [each for each in cloud.everything() - before if each[:2] in ("i-", "vo")]
    )
    for name in cloud.clusters_with_groups():  # which cost nothing, and may have had no time to go
        cli("destroy", "--name", name, "--yes")
    assert cloud.everything() == before


def test_bake_makes_a_clean_image_and_clears_a_killed_bakes_builder(cli, cloud, watch):
    before = cloud.everything()
    with cli.start("bake", "imaging") as command:
        read_until(command, "role system")
        command.kill()
    (builder,) = [each for each in cloud.everything() - before if each.startswith("i-")]
    assert "systemctl poweroff" in eventually(
        lambda: cloud.sh(builder, "systemctl list-units --type=timer | grep run-", check=False)
    )

    image_id = cli("bake", "imaging", "--ami", images.DEFAULT.ami_id, "--json").json["image_id"]
    assert sorted(each.partition("-")[0] for each in cloud.everything() - before) == ["ami", "snap"]
    listed = cli("images", "--json").json["images"]
    assert [(each["name"], each["image_id"]) for each in listed] == [("imaging", image_id)]
    remains = """find /etc/ssh/ssh_host* /home/*/.ssh/* /root/.ssh/* /var/lib/cloud/instance* \
        /opt/daskops/node /etc/machine-id /var/log/cloud-init* -size +0 2>/dev/null
        ls /opt/daskops"""
    assert in_image(cli, image_id, "ls /opt").split() == ["baked-role", "daskops"]
    assert in_image(cli, image_id, remains).split() == ["envs", "share", "tools"]
    assert (
        f"Replace it with one baked on {images.DEFAULT.ami_id}?"
        in cli("bake", "imaging", "--ami", "imaging", code=2).err
    )


def test_nodes_from_a_baked_image_differ_in_identity_and_download_nothing(cli, cloud, registry):
    registry.down, registry.requests = True, []
    result = cli("up", "--ami", "imaging", "--json")
    registry.down = False
    assert registry.requests == []
    assert "Solving" not in result.err
    head, worker = ids = result.column("instance_id")
    identities = [cloud.sh(each, IDENTITY).split()[:3:2] for each in ids]
    assert len({part for each in identities for part in each}) == 4
    manifest = f"stat -c %y {NODE}/env/.daskops/base.json"
    assert cloud.sh(head, manifest) == cloud.sh(worker, manifest)
    assert int(cloud.sh(worker, "cat /sys/class/net/eth0/statistics/rx_bytes")) < 5_000_000
    compiled = f"find /opt/daskops/envs /opt/daskops/tools -name '*.pyc' -newer {NODE}/cluster"
    assert [cloud.sh(each, compiled) for each in ids] == ["", ""]
    assert cli("provision", "--json").changed == {}


def test_no_secret_is_in_logs_run_files_arguments_user_data_tags_or_the_image(cli, cloud, watch):
    result = cli("provision", "--force", "--json")
    watch.stop()
    (folder,) = cli.home.glob("clusters/baked-*")
    nodes = result.column("instance_id")
    secrets = [*AWS_KEYS.values(), PASSWORD, (folder / "jupyter-token").read_text().strip()]
    secrets += [(folder / name).read_text().splitlines()[2] for name in ("key.pem", "ssh-key")]
    assert watch.places("AWX_ISOLATED_DATA_DIR") and watch.places("libexec/dask")  # it has looked

    user_data = (
        cloud.ec2.describe_instance_attribute(InstanceId=each, Attribute="userData")["UserData"]
        for each in nodes
    )
    texts = [
        result.text,
        str(cloud.ec2.describe_tags()),
        *(base64.b64decode(each["Value"]).decode() for each in user_data),
        *(cloud.sh(each, "journalctl --no-pager --all") for each in nodes),
    ]
    for secret in secrets:
        assert watch.places(secret) == []
        assert not any(secret in text for text in texts)

    grep = shlex.join(["grep", "-rlF", *(f"--regexp={each}" for each in secrets)])
    everywhere = "/etc /home /opt /root /tmp /var /run/log /run/cloud-init"
    assert in_image(cli, cloud.describe(nodes[0])["ImageId"], f"{grep} -s {everywhere}") == ""
    held = [set(cloud.sh(each, f"{grep} {everywhere}", False).split()) for each in nodes]
    private = {path for each in held for path in each if not path.startswith(f"{NODE}/run/")}
    assert {path.removeprefix(NODE) for path in private} == {
        "/etc/key.pem",
        "/record/key.pem",
        "/record/jupyter-token",
        "/programs/jupyter/config.json",
    }


def test_an_image_made_by_hand_from_a_running_head(cli, cloud, registry, tmp_path):
    old_head, _ = cli("status", "--json").column("instance_id")
    registry.add("handmade", "3.1")
    pip = f"{NODE}/bin/activated pip install {registry.url}/files/handmade-3.1-py3-none-any.whl"
    cloud.sh(old_head, f"su daskops -c '{pip}'; cp /bin/true /usr/local/bin/lab-tool")
    image_id = cloud.ec2.create_image(InstanceId=old_head, Name="by hand")["ImageId"]
    eventually(
        lambda: cloud.ec2.describe_images(ImageIds=[image_id])["Images"][0]["State"] != "pending"
    )

    (clone,) = (each["InstanceId"] for each in cloud.machines(1, tmp_path / "key", image_id))
    cloud.sh(clone, "systemctl is-system-running --wait", check=False)
    assert cloud.sh(clone, "systemctl show daskops -p ExecMainStatus --value") == "78"
    assert cloud.sh(clone, "pgrep -u daskops", check=False) == ""

    new = Cli(cli.folder, cli.env | {"DASKOPS_HOME": str(tmp_path / "state")})
    result = new("up", "--name", "copy", "--ami", image_id, "--json")
    head, worker = result.column("instance_id")
    assert result.column("hand_installed") == [["handmade==3.1"]] * 2
    assert cloud.sh(worker, f"ls {NODE}/programs /usr/local/bin/lab-tool").split()[::2] == [
        "/usr/local/bin/lab-tool",
        "worker",
    ]
    assert cloud.sh(worker, "pgrep -f 'dask [s]cheduler|[j]upyter'", check=False) == ""
    secrets = f"cd {NODE}; sha256sum etc/key.pem record/jupyter-token /etc/ssh/ssh_host_*key"
    assert not set(cloud.sh(head, secrets).splitlines()) & set(
        cloud.sh(old_head, secrets).splitlines()
    )
    keys = cloud.sh(worker, "cat /home/admin/.ssh/authorized_keys /root/.ssh/authorized_keys")
    assert "daskops-copy-" in keys and "daskops-baked-" not in keys
    assert new("ssh", "--name", "copy", "--", "whoami").out == "admin\n"
    assert cli("status", "--json").column("workers") == [0, 1]
    new("destroy", "--name", "copy", "-y")
    cli("destroy", "-y")


@pytest.mark.slow
def test_a_stale_image_is_converged_with_a_message(cli):
    cli.write("requirements.txt", "private==2.0")
    assert "The image imaging is stale" in cli("up", "--ami", "imaging").err
    version = "import importlib.metadata as m; print(m.version('private'))"
    assert cli("ssh", "1", "--", "python", "-c", version).out == "2.0\n"
    cli("destroy", "-y")


def test_deleting_an_image_deletes_its_snapshot(cli, cloud):
    before = cloud.everything()
    cli("images", "delete", "imaging", code=2)
    cli("images", "delete", "imaging", "--yes")
    assert sorted(each.partition("-")[0] for each in before - cloud.everything()) == ["ami", "snap"]
    assert "no image named imaging" in cli("images", "delete", "imaging", "-y", code=1).err
