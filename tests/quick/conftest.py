from datetime import UTC, datetime

import pytest
from moto import mock_aws
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami

from daskops.ec2 import account

DEBIAN, CANONICAL, AMAZON, STRANGER = "136693071363", "099720109477", "137112412989", "1" * 12
UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-20261201"
DEEP_LEARNING = "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)"
IMAGES = {
    "ami-01": (DEBIAN, "debian-13-amd64-20261001-1", "x86_64", 10),
    "ami-02": (DEBIAN, "debian-13-amd64-20261101-1", "x86_64", 11),
    "ami-03": (STRANGER, "debian-13-amd64-20261201-1", "x86_64", 12),
    "ami-04": (DEBIAN, "debian-13-arm64-20261101-1", "arm64", 11),
    "ami-05": (DEBIAN, "debian-12-amd64-20261101-1", "x86_64", 11),
    "ami-06": (CANONICAL, UBUNTU.format("amd64"), "x86_64", 12),
    "ami-07": (AMAZON, "al2023-ami-2023.9.20261201.0-kernel-6.12-x86_64", "x86_64", 11),
    "ami-08": (AMAZON, "al2023-ami-minimal-2023.9.20261201.0-kernel-6.12-x86_64", "x86_64", 12),
    "ami-09": ("898082745236", f"{DEEP_LEARNING} 20261201", "x86_64", 12),
}


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # moto intercepts every call in this process
    with mock_aws():
        backend = ec2_backends["123456789012"]["us-east-1"]
        for image_id, (owner, name, architecture, month) in IMAGES.items():
            backend.amis[image_id] = Ami(
                backend,
                image_id,
                name=name,
                owner_id=owner,
                owner_alias="amazon" if name.startswith("Deep") else None,
                architecture=architecture,
                creation_date=datetime(2026, month, 1, tzinfo=UTC),
            )
        signed_in = account.connect(None)
        monkeypatch.setattr(account, "connect", lambda *regions: signed_in)
        yield signed_in
