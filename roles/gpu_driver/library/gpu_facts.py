#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: gpu_facts
short_description: Report the machine's NVIDIA hardware, and whether its driver answers
"""

import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.distro import os_release_info

NVIDIA = 0x10DE
DISPLAY, BRIDGE = 0x03, 0x06  # PCI classes. NVSwitch is a bridge.
SECONDS = 120  # without persistence, waking eight GPUs takes most of a minute


def on_the_bus(wanted: int) -> list[int]:
    """The device ids of NVIDIA's PCI devices of a class."""

    def number(device: Path, name: str) -> int:
        return int((device / name).read_text(), 16)

    return [
        number(each, "device")
        for each in sorted(Path("/sys/bus/pci/devices").glob("*"))
        if number(each, "vendor") == NVIDIA and number(each, "class") >> 16 == wanted
    ]


def driver() -> dict[str, Any]:
    found = {"installed": bool(shutil.which("nvidia-smi")), "gpus": 0, "cuda": "", "problem": ""}
    try:
        done = subprocess.run(
            ["nvidia-smi", "--query"], capture_output=True, text=True, timeout=SECONDS, check=False
        )
    except FileNotFoundError:
        return found | {"problem": "no NVIDIA driver is installed"}
    except subprocess.TimeoutExpired:
        return found | {"problem": f"nvidia-smi did not answer within {SECONDS} s"}
    gpus = re.search(r"^Attached GPUs\s*: (\d+)", done.stdout, re.M)
    cuda = re.search(r"^CUDA (?:UMD )?Version\s*: (\d+\.\d+)", done.stdout, re.M)
    if not gpus:
        said = (done.stdout + done.stderr).strip().splitlines() or ["it printed nothing"]
        return found | {"problem": f"nvidia-smi fails: {said[0]}"}
    return found | {"gpus": int(gpus[1]), "cuda": cuda[1] if cuda else ""}


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    release = os_release_info()
    module.exit_json(
        changed=False,
        system=f"{release.get('id')}-{release.get('version_id')}",
        kernel=platform.release(),
        architecture={"x86_64": "amd64"}.get(platform.machine(), "arm64"),
        devices=on_the_bus(DISPLAY),
        nvswitch=bool(on_the_bus(BRIDGE)),
        unfinished=Path("/etc/daskops/gpu-driver-unfinished").exists(),
        **driver(),
    )


if __name__ == "__main__":
    main()
