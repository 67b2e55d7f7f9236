"""Each peer, as a function that converges some of a site's hosts."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib import resources
from pathlib import Path

from peers.recipe import CREATE, FETCH, FILES, HOME, Site

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent


def script(site: Site, addresses: list[str]) -> None:
    """It cannot be run twice."""

    def install(address: str) -> None:
        files = site.folder / site.role(address)
        places = dict.fromkeys(FILES, HOME) | {"dask.service": "/etc/systemd/system"}
        lines = ["set -e", f"useradd --system --create-home --home-dir {HOME} dask"]
        lines += [
            f"echo {shlex.quote((files / n).read_text())} > {to}/{n}" for n, to in places.items()
        ]
        lines += [FETCH, f"{CREATE} </dev/null", "systemctl enable --now dask"]
        site.ssh(address, "sudo sh", "\n".join(lines))

    site.on_each(addresses, install)


def pyinfra(site: Site, addresses: list[str]) -> None:
    login = {"ssh_user": "admin", "ssh_key": str(site.key), "ssh_known_hosts_file": "/dev/null"}
    login |= {"ssh_strict_host_key_checking": "off"}
    hosts = [(each, login | _variables(site, each) | {"names": FILES}) for each in addresses]
    (site.folder / "inventory.py").write_text(f"nodes = {hosts!r}")
    options = ["--yes", "--sudo", "--parallel=50"]
    _run([pyinfra_program(), *options, "inventory.py", HERE / "deploy.py"], site, {})


def playbook(site: Site, addresses: list[str], mitogen: bool = False) -> None:
    login = {"ansible_user": "admin", "ansible_ssh_private_key_file": str(site.key)}
    login |= {"ansible_python_interpreter": "/usr/bin/python3"}
    hosts = {each: login | _variables(site, each) for each in addresses}
    (site.folder / "inventory.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    settings = {
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_FORKS": "50",
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_HOST_KEY_CHECKING": "false",
        "ANSIBLE_SSH_COMMON_ARGS": "-oUserKnownHostsFile=/dev/null",
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(site.folder),
    }
    if mitogen:
        plugins = resources.files("ansible_mitogen") / "plugins" / "strategy"
        settings |= {"ANSIBLE_STRATEGY": "mitogen_linear", "ANSIBLE_STRATEGY_PLUGINS": str(plugins)}
    _run([BIN / "ansible-playbook", "-i", "inventory.json", HERE / "site.yml"], site, settings)


@cache
def pyinfra_program() -> Path:
    """In an environment of its own, since its pins conflict with daskops's."""
    folder, uv = Path(tempfile.gettempdir(), "daskops-benchmark-pyinfra"), BIN / "uv"
    subprocess.run([uv, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
    install = [
        uv,
        "pip",
        "install",
        "-q",
        "--system-certs",
        "--compile-bytecode",
        "--python",
        folder,
    ]
    subprocess.run([*install, "pyinfra>=3.10"], check=True)
    return folder / "bin" / "pyinfra"


def _variables(site: Site, address: str) -> dict[str, object]:
    return {"files": str(site.folder / site.role(address)), "fetch": FETCH, "create": CREATE}


def _run(argv: list[Path | str], site: Site, settings: dict[str, str]) -> None:
    done = subprocess.run(
        argv, cwd=site.folder, env=os.environ | settings, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


PEERS = {
    "script": script,
    "pyinfra": pyinfra,
    "ansible": playbook,
    "mitogen": partial(playbook, mitogen=True),
}
