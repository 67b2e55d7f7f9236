"""Stand-ins for GPUs, put into sandbox nodes."""

import subprocess
from pathlib import Path

from daskops.sandbox import containers
from support.cli import eventually

SMI = "/usr/local/bin/nvidia-smi"
WORKING = "Driver Version : 580.1\nCUDA Version : 13.0\nAttached GPUs : 2"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"
# PCI class and device id.
T4, V100, B200, NVSWITCH = (3, 0x1EB8), (3, 0x1DB1), (3, 0x2901), (6, 0x22A3)


def driver_says(cloud, instance_id, text):
    cloud.sh(instance_id, f"printf '#!/bin/sh\necho \"{text}\"\n' > {SMI}; chmod +x {SMI}")


def put_on_the_bus(cloud, instance_id, *devices):
    """Until the next boot. The mount is in the node's own namespace."""
    script = ["mount -t tmpfs tmpfs /sys/bus/pci/devices", "cd /sys/bus/pci/devices"]
    for slot, (kind, device) in enumerate(devices):
        values = {"vendor": 0x10DE, "class": kind << 16, "device": device}
        script += [f"mkdir {slot}", *(f"echo {v:#x} > {slot}/{k}" for k, v in values.items())]
    cloud.sh(instance_id, " && ".join(script))


def image_with_gpus(cloud, folder):
    library = folder / "device.so"
    source = Path(__file__).with_name("device.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    (instance_id,) = (each["InstanceId"] for each in cloud.machines(1, folder / "key"))
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        target = f"{containers.name_of(instance_id)}:/usr/lib/{name}"
        subprocess.run([*containers.PODMAN, "cp", library, target], check=True)
    driver_says(cloud, instance_id, WORKING)
    image_id = cloud.ec2.create_image(InstanceId=instance_id, Name="with GPUs")["ImageId"]
    state = lambda: cloud.ec2.describe_images(ImageIds=[image_id])["Images"][0]["State"]  # noqa: E731
    eventually(lambda: state() == "available")
    cloud.terminate([instance_id])
    return image_id
