"""A cluster in the user's own network, with no public address. The tests run in order."""

import pytest
from support import scenarios
from support.cli import eventually
from support.scenarios import NODE, ids

from daskops.sandbox import disks, network

pytestmark = pytest.mark.timeout(600)
# Stands in for `aws ssm start-session`, which takes an instance id.
SSM = """\
#!/bin/sh
echo "$@" >> {folder}/sessions
exec podman --runtime=runc exec -i "daskops-sandbox-$6" /usr/sbin/sshd -i
"""


@pytest.fixture(scope="module")
def site(shared_cli, cloud):
    ec2 = cloud.ec2
    vpc = ec2.create_vpc(CidrBlock="198.18.240.0/20")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(
        VpcId=vpc, CidrBlock="198.18.240.0/24", AvailabilityZone="us-east-1b"
    )
    lab = ec2.create_security_group(GroupName="lab", Description="the lab's", VpcId=vpc)["GroupId"]
    cloud.client("iam").create_instance_profile(InstanceProfileName="lab")
    (bastion,) = cloud.machines(1, shared_cli.folder / "lab.pem")
    from_bastion = [{"CidrIp": f"{bastion['PrivateIpAddress']}/32"}]
    rules = [
        {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": lab}]},
        {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": from_bastion},
    ]
    ec2.authorize_security_group_ingress(GroupId=lab, IpPermissions=rules)
    return {"vpc": vpc, "subnet": subnet["Subnet"]["SubnetId"], "bastion": bastion}


def spec(site, ssh):
    return f"""\
workers: {{default: {{count: 1, type: m6id.large}}}}
network: {{subnet: {site["subnet"]}, security_groups: [lab], public_ip: false}}
instance_profile: lab
ssh: {{key: lab.pem, {ssh}}}
"""


def own_group(cloud):
    return cloud.ec2.describe_security_groups(Filters=[{"Name": "group-name", "Values": ["lab"]}])[
        "SecurityGroups"
    ]


def test_through_a_jump_host_with_workers_that_have_no_internet(shared_cli, cloud, site):
    cli, before = shared_cli, own_group(cloud)
    jump = f"jump: admin@{site['bastion']['PublicIpAddress']}"
    # Nor can this machine reach them, except through the jump host.
    cut_off = (
        f"oifname eth0 ip daddr != {network.PRIVATE} reject; ip daddr {network.GATEWAY} reject"
    )
    with cloud.workers_behind("private", "output", cut_off):
        result = scenarios.small_cluster(cli, "private", spec(site, jump))
    assert result.column("workers") == [0, 1]
    for each in map(cloud.describe, result.column("instance_id")):
        assert "PublicIpAddress" not in each and each["SubnetId"] == site["subnet"]
        assert each["IamInstanceProfile"]["Arn"].endswith("/lab")
    assert (
        cli.python("import daskops; print(daskops.connect().submit(abs, -1).result())").out == "1\n"
    )
    assert own_group(cloud) == before


def test_through_two_jump_hosts(shared_cli, cloud, site):
    (outer,) = cloud.machines(1, shared_cli.folder / "lab.pem")
    hops = f"admin@{outer['PublicIpAddress']},admin@{site['bastion']['PrivateIpAddress']}:22"
    shared_cli.write("two.yaml", f"name: private\n{scenarios.SPEC}{spec(site, f'jump: {hops!r}')}")
    assert shared_cli("run", "--file", "two.yaml", "--on", "1", "--", "whoami").out == "daskops\n"
    assert outer["PrivateIpAddress"] in cloud.sh(site["bastion"]["InstanceId"], "journalctl -u ssh")
    cloud.terminate([outer["InstanceId"]])


def test_a_disk_that_holds_data_is_never_formatted(shared_cli, cloud):
    worker = ids(shared_cli("status", "--json"))["node-1"]
    assert cloud.sh(worker, f"findmnt -no FSTYPE --target {NODE}/scratch/") == "ext4"
    for fill in ("mkfs.ext4 -qF -L theirs {}", "head -c 2M /dev/zero | tr '\\0' x > {}"):
        cloud.sh(worker, "systemctl stop daskops; umount /mnt/daskops-scratch || true")
        cloud.sh(worker, fill.format(disks.DEVICE))
        before = cloud.sh(worker, digest := f"head -c 4M {disks.DEVICE} | md5sum")
        cloud.sh(worker, "systemctl start daskops")
        eventually(lambda: cloud.sh(worker, f"test -L {NODE}/scratch || ls {NODE}/scratch", False))
        assert cloud.sh(worker, digest) == before


def test_through_an_ssm_proxy_command(shared_cli, cloud, site, tmp_path):
    cli, aws, before = shared_cli, tmp_path / "aws", own_group(cloud)
    aws.write_text(SSM.format(folder=tmp_path))
    aws.chmod(0o755)
    proxy = f"proxy_command: '{aws} ssm start-session --target %h --parameters portNumber=%p'"
    cli.write("cluster.yaml", f"name: private\n{scenarios.SPEC}{spec(site, proxy)}")
    worker = ids(cli("provision", "--json"))["node-1"]
    assert (
        f"--region us-east-1 --target {worker} --parameters portNumber=22"
        in (tmp_path / "sessions").read_text()
    )
    cli("destroy", "-y")
    assert own_group(cloud) == before
    assert cloud.client("iam").get_instance_profile(InstanceProfileName="lab")


def test_a_launch_alone_with_a_key_pair_whose_key_is_elsewhere(cli, cloud, site):
    cloud.ec2.create_key_pair(KeyName="theirs", KeyType="ed25519")
    cli.write("cluster.yaml", "name: bare\nnetwork: {public_ip: false}")
    flags = ["--count", "1", "--keyname", "theirs", "--vpc-id", site["vpc"], "--no-provision"]
    result = cli("up", *flags, "--json")
    assert result.column("status") == ["pending"]
    head = cloud.booted(*result.column("instance_id"))
    assert (head["KeyName"], head["SubnetId"]) == ("theirs", site["subnet"])
    assert cli("ssh", "0", "--", "grep", "-c", "ssh-", ".ssh/authorized_keys").out == "2\n"
    result = cli(
        "provision", "--no-dask", "--no-notebook", "--no-anaconda", "--no-upload", "--json"
    )
    assert result.column("status") == ["pending"] and "Dask is not running" in str(result.json)
    assert cloud.sh(head["InstanceId"], "ls /opt/daskops") == "node\nshare\ntools"
    cli("destroy", "-y")
