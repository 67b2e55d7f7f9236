"""How to log in to one node. Every ssh that daskops or Ansible runs takes its options from here."""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from daskops.model.errors import InputError
from daskops.model.node import Node
from daskops.spec.schema import Ssh
from daskops.state import store
from daskops.state.store import Store

CONNECT_SECONDS = 8


@dataclass(frozen=True)
class Login:
    node: Node
    settings: Ssh
    folder: Store
    control_path: Path | None = None  # an open connection to share

    @property
    def key(self) -> Path | None:
        """The key to offer. With none, ssh uses the user's agent and configuration."""
        generated = self.folder.path(store.SSH_KEY)
        if self.node.key:
            return self.node.key
        if self.settings.key:
            return Path(self.settings.key)
        return generated if generated.exists() else None

    @property
    def host_key_file(self) -> Path:
        return self.folder.subfolder("host-keys") / self.node.id

    def options(self) -> list[str]:
        options = {
            "BatchMode": "yes",
            "ConnectTimeout": str(CONNECT_SECONDS),
            "ServerAliveInterval": "10",
            "ServerAliveCountMax": "4",
            "LogLevel": "ERROR",
            # Addresses are reused, so a host key is pinned to the node's id at first contact.
            "HostKeyAlias": self.node.id,
            "UserKnownHostsFile": _path(self.host_key_file),
            "GlobalKnownHostsFile": "/dev/null",
            "StrictHostKeyChecking": "accept-new",
            "CheckHostIP": "no",
            "UpdateHostKeys": "no",
            "ForwardAgent": "no",
            "RemoteCommand": "none",
            "ControlMaster": "no",
            "ControlPersist": "no",
            "ControlPath": _path(self.control_path) if self.control_path else "none",
            "Port": str(self.node.port),
            "User": self.node.user,
            "ProxyCommand": self._proxy_command(),
        }
        if self.key:
            options |= {"IdentityFile": _path(self.key), "IdentitiesOnly": "yes"}
        return [f"-o{name}={value}" for name, value in options.items() if value]

    def argv(self, command: list[str], *first_options: str) -> list[str]:
        """ssh takes the first value given for an option, so `first_options` override ours."""
        if self.node.local:
            return ["env", "-u", "SSH_CONNECTION", *command]
        address = str(self.node.address)
        return ["ssh", *first_options, *self.options(), "--", address, shlex.join(command)]

    def _proxy_command(self) -> str | None:
        settings = self.settings
        if settings.proxy_command:
            # SSM's own instructions use %h, and mean an instance id by it.
            tokens = "%[ih]" if settings.through_ssm else "%i"
            command = re.sub(tokens, self.node.id, settings.proxy_command)
            region = "" if "--region" in command else self.folder.place.region
            return (
                command.replace("start-session", f"start-session --region {region}")
                if region
                else command
            )
        if settings.jump is None:
            return None
        # ProxyJump would pass on none of our options: it could prompt, and would write ~/.ssh.
        *earlier, last = settings.jump.split(",")
        pinned = f"{_path(self.folder.subfolder('host-keys') / 'jump')} ~/.ssh/known_hosts"
        options = ["BatchMode=yes", "StrictHostKeyChecking=accept-new", "UpdateHostKeys=no"]
        options += [f"ConnectTimeout={CONNECT_SECONDS}", f"UserKnownHostsFile={pinned}"]
        options += [f"IdentityFile={_path(Path(settings.key))}"] if settings.key else []
        options += [f"ProxyJump={','.join(earlier)}"] if earlier else []
        argv = shlex.join(["ssh", *(f"-o{each}" for each in options), f"ssh://{last}"])
        return argv.replace("%", "%%") + " -W '[%h]:%p'"


def require_ssh() -> None:
    if not shutil.which("ssh"):
        raise InputError("daskops needs OpenSSH's `ssh` on PATH (package openssh-client).")


def check_key(path: Path) -> None:
    """Name what is wrong with a key, which ssh would report only as a refused login."""
    if not path.is_file():
        raise InputError(f"The SSH key {path} does not exist.")
    if path.stat().st_mode & 0o077:
        raise InputError(
            f"ssh refuses a key that others can read. Run: chmod 600 {shlex.quote(str(path))}"
        )


def public_key(path: Path) -> str:
    check_key(path)
    argv = ["ssh-keygen", "-y", "-P", "", "-f", str(path)]
    derived = subprocess.run(argv, capture_output=True, text=True, check=False)
    if derived.returncode == 0:
        return derived.stdout
    beside = Path(f"{path}.pub")
    if "passphrase" in derived.stderr and beside.exists():
        return beside.read_text()
    raise InputError(f"Cannot use the SSH key {path}: {derived.stderr.strip()}")


def _path(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
