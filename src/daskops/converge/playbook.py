"""Running a playbook of the user's, with the user's own Ansible settings and terminal."""

import json
import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from daskops.converge import inventory
from daskops.converge.runner import LOCALE


def run(playbook: Path, hosts: dict[str, inventory.Entry], arguments: Sequence[str]) -> int:
    with tempfile.NamedTemporaryFile("w", prefix="daskops-", suffix=".json") as listing:
        json.dump(inventory.static(hosts), listing)
        listing.flush()
        program = Path(sysconfig.get_path("scripts"), "ansible-playbook")
        # Ansible's own option against checking would come first, and override the pinned keys.
        variables = os.environ | {"LC_ALL": LOCALE, "ANSIBLE_HOST_KEY_CHECKING": "true"}
        argv = [str(program), "--inventory", listing.name, *arguments, str(playbook.absolute())]
        return subprocess.run(argv, env=variables, check=False).returncode
