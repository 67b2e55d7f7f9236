"""The local EC2, and its guard against stray packets."""

import os
import subprocess
import sys
from ipaddress import IPv4Address

import psutil
import pytest
from botocore.exceptions import ClientError
from support.cli import eventually
from support.cloud import assert_in_sandbox

from daskops.sandbox import control, images, network

DECOY = "198.51.100.2"


def host(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True)


@pytest.fixture(scope="module")
def node(cloud, tmp_path_factory):
    user_data = "#cloud-config\nwrite_files: [{path: /etc/marker, content: from-user-data}]"
    return cloud.machines(1, tmp_path_factory.mktemp("key") / "key", UserData=user_data)[0]


@pytest.fixture
def decoy():
    """A host of this test's own, outside the sandbox's range, that answers on 443 and 22."""
    setup = f"""set -e
        ip netns add daskops-decoy
        ip link add dskdecoy type veth peer eth0 netns daskops-decoy
        ip addr add 198.51.100.1/30 dev dskdecoy; ip link set dskdecoy up
        ip -n daskops-decoy addr add {DECOY}/30 dev eth0; ip -n daskops-decoy link set eth0 up"""
    listen = "import socket as s; a=[s.create_server(('',p)) for p in (443,22)]; print(); input()"
    try:
        assert host(setup).returncode == 0
        assert "dev dskdecoy" in host(f"ip route get {DECOY}").stdout
        argv = ["ip", "netns", "exec", "daskops-decoy", sys.executable, "-uc", listen]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            yield
            server.kill()
    finally:
        host("ip link del dskdecoy; ip netns del daskops-decoy")


def test_the_api_listens_on_loopback_only(cloud):
    port = int(control.endpoint().rpartition(":")[2])
    listeners = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN"]
    assert [each.ip for each in listeners if each.port == port] == ["127.0.0.1"]


def test_start_is_safe_to_repeat(cli, cloud, node):
    before = cli("sandbox", "env").out
    cli("sandbox", "start")
    assert cli("sandbox", "env").out == before
    assert cli("sandbox", "exec", node["InstanceId"], "--", "echo", "alive").out == "alive\n"


def test_a_node_has_systemd_sshd_and_cloud_init(cloud, node):
    assert cloud.sh(node["InstanceId"], "cat /proc/1/comm /etc/marker") == "systemd\nfrom-user-data"
    assert cloud.sh(node["InstanceId"], "cloud-init status --wait").endswith("status: done")


def test_a_node_sees_no_cgroup_but_its_own(cloud, node):
    mounts = cloud.sh(node["InstanceId"], "findmnt -nro FSROOT,TARGET -t cgroup,cgroup2")
    assert mounts == "/ /sys/fs/cgroup"


def test_an_address_with_no_node_does_not_follow_the_default_route(cloud):
    assert "No route to host" in host("ip route get 198.19.200.200").stderr
    assert_in_sandbox("198.18.200.200")


def test_the_metadata_address_is_the_nodes_own_and_wants_a_token(cloud, node):
    instance_id = node["InstanceId"]
    assert cloud.sh(instance_id, f"ip route get {network.METADATA}").startswith("local ")
    assert "No route" in cloud.sh(instance_id, "ip route get 169.254.170.2 2>&1", False)
    ask = f"import urllib.request as u; u.urlopen('http://{network.METADATA}/latest/meta-data/')"
    assert "401" in cloud.sh(instance_id, f'python3 -c "{ask}" 2>&1', check=False)


def test_a_node_reaches_only_web_ports_at_addresses_it_has_looked_up(cloud, node, decoy):
    def reaches(port):
        code = f"import socket; socket.create_connection(('{DECOY}', {port}), 3); print('yes')"
        return cloud.sh(node["InstanceId"], f'python3 -c "{code}"', check=False) == "yes"

    assert not reaches(443)
    network.allow([DECOY])
    try:
        assert reaches(443)
        assert not reaches(22)
    finally:
        host(f"nft delete element {network.TABLE} looked_up {{ {DECOY} }}")


def test_a_subnet_outside_the_range_is_refused(cloud):
    vpc = cloud.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet = cloud.ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]
    with pytest.raises(ClientError, match="only into subnets within"):
        cloud.ec2.run_instances(
            ImageId=images.DEFAULT.ami_id, MinCount=1, MaxCount=1, SubnetId=subnet
        )


def test_a_repeated_client_token_launches_nothing_more(cloud):
    call = {"ImageId": images.DEFAULT.ami_id, "MinCount": 1, "MaxCount": 2}
    call["ClientToken"] = os.urandom(8).hex()
    first, second = (cloud.ec2.run_instances(**call)["Instances"] for _ in range(2))
    assert [each["InstanceId"] for each in first] == [each["InstanceId"] for each in second]
    assert len(first) == 2


def test_power_off_and_start_change_only_the_public_address(cloud, node):
    instance_id = node["InstanceId"]
    cloud.sh(instance_id, "touch /kept; poweroff", check=False)
    assert "PublicIpAddress" not in cloud.wait(instance_id, "stopped")
    assert "No route to host" in host(f"ip route get {node['PublicIpAddress']}").stderr
    cloud.ec2.start_instances(InstanceIds=[instance_id])
    after = cloud.booted(instance_id)
    assert after["PrivateIpAddress"] == node["PrivateIpAddress"]
    assert after["PublicIpAddress"] != node["PublicIpAddress"]
    assert IPv4Address(after["PublicIpAddress"]) in network.PUBLIC
    assert cloud.sh(instance_id, "ls /kept") == "/kept"


def test_power_off_terminates_where_the_launch_said_so(cloud, tmp_path):
    (machine,) = cloud.machines(1, tmp_path / "k", InstanceInitiatedShutdownBehavior="terminate")
    cloud.sh(machine["InstanceId"], "poweroff", check=False)
    cloud.wait(machine["InstanceId"], "terminated")
    eventually(lambda: machine["InstanceId"] not in host("podman ps --all").stdout)
