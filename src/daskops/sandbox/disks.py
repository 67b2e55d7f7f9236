"""Instance-store disks: a loop device each, blank after every stop."""

import json
import os
from pathlib import Path

from daskops.sandbox.system import RUN_DIR, run

FOLDER = RUN_DIR / "disks"
SIZE = 1 << 30
# The name that udev gives such a disk on EC2.
DEVICE = "/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_AWS1"


def attach(instance_id: str) -> str:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / instance_id).touch()
    wipe(instance_id)
    return run("losetup", "--find", "--show", FOLDER / instance_id).strip()


def wipe(instance_id: str) -> None:
    if (FOLDER / instance_id).exists():
        for size in (0, SIZE):
            os.truncate(FOLDER / instance_id, size)


def remove(instance_id: str = "*") -> None:
    for file in FOLDER.glob(instance_id):
        for device in _devices(file):
            run("losetup", "--detach", device)
        file.unlink()


def _devices(file: Path) -> list[str]:
    listing = run("losetup", "--json", "--list", "--associated", file)
    return [each["name"] for each in json.loads(listing or "{}").get("loopdevices", [])]
