"""The sandbox's stock images: Debian with systemd, sshd and cloud-init, built by mmdebstrap."""

import hashlib
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from daskops.sandbox.system import NAME, RUN_DIR, run

DEBIAN_ACCOUNT = "136693071363"
BUILDS = Path("/var/cache", NAME)
CA_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,cloud-init,sudo,python3,ca-certificates,"
    "cron,iproute2,procps,less,e2fsprogs"
)

# Left to search for a data source, cloud-init would call EC2's metadata address.
CLOUD_CONFIG = """\
datasource_list: [NoCloud, None]
network: {config: disabled}
growpart: {mode: "off"}
resize_rootfs: false
ssh_genkeytypes: [ed25519]
system_info:
  default_user:
    name: admin
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
    shell: /bin/bash
    lock_passwd: true
"""

# $1 is the image's root. Nodes trust what the host trusts, so that they can download where it can.
CUSTOMIZE = f"""\
set -eu
cat > "$1/etc/cloud/cloud.cfg.d/99_sandbox.cfg" <<'END'
{CLOUD_CONFIG}END
cp {CA_BUNDLE} "$1{CA_BUNDLE}"
cp {CA_BUNDLE} "$1/usr/local/share/ca-certificates/host.crt"
rm -f "$1"/etc/ssh/ssh_host_*
systemctl --root "$1" mask apt-daily.timer apt-daily-upgrade.timer console-getty.service \
  getty@.service
"""


@dataclass(frozen=True)
class StockImage:
    ami_id: str
    release: int
    suite: str
    name: str = "debian-{release}-{arch}-20270101-0000"  # as its publisher would call it
    owner: str = DEBIAN_ACCOUNT
    user: str | None = None  # in place of Debian's `admin`

    def describe(self) -> dict[str, object]:
        """The image as moto lists it."""
        arm = platform.machine() == "aarch64"
        return {
            "ami_id": self.ami_id,
            "name": self.name.format(release=self.release, arch="arm64" if arm else "amd64"),
            "owner_id": self.owner,
            "architecture": "arm64" if arm else "x86_64",
            "root_device_name": "/dev/xvda",
            "root_device_type": "ebs",
            "virtualization_type": "hvm",
            "public": True,
        }

    def build(self) -> str:
        """Return the podman image, building it if this recipe has not been built before."""
        recipe = hashlib.sha256((PACKAGES + CUSTOMIZE).encode() + CA_BUNDLE.read_bytes())
        image = f"localhost/{NAME}/{self.suite}:{recipe.hexdigest()[:12]}"
        with FileLock(RUN_DIR / f"{self.suite}.lock"):
            if not run("podman", "images", "--quiet", image):
                self._build(image)
        return image

    def _build(self, image: str) -> None:
        """Its mounts are in a namespace of its own, so that a kill leaves none on the host."""
        folder = BUILDS / self.suite
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        apart = ["unshare", "--mount", "env", f"TMPDIR={folder}"]
        options = ["--variant=minbase", f"--include={PACKAGES}", f"--customize-hook={CUSTOMIZE}"]
        run(*apart, "mmdebstrap", *options, self.suite, folder / "root.tar")
        run("podman", "import", folder / "root.tar", image)
        shutil.rmtree(folder)


DEFAULT = StockImage("ami-00000000000000013", 13, "trixie")
# Debian again, so that a GPU spec gets as far as finding that there is no GPU.
DEEP_LEARNING = StockImage(
    "ami-000000000000000d1",
    13,
    "trixie",
    "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20270101",
    "898082745236",
    "ubuntu",
)
BOOKWORM = StockImage("ami-00000000000000012", 12, "bookworm")
STOCK = {image.ami_id: image for image in (DEFAULT, BOOKWORM, DEEP_LEARNING)}
users = {image.ami_id: image.user for image in STOCK.values()}  # and those of captured images


def captured(ami_id: str) -> str:
    """The podman image behind an AMI that CreateImage made."""
    return f"localhost/{NAME}/captured:{ami_id}"


def for_ami(ami_id: str) -> str:
    return STOCK[ami_id].build() if ami_id in STOCK else captured(ami_id)


def remove_captured() -> None:
    listing = ["--format={{.Repository}}:{{.Tag}}", f"--filter=reference={captured('*')}"]
    if names := run("podman", "images", *listing).split():
        run("podman", "rmi", "--force", *names)
