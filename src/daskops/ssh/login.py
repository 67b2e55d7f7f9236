"""How to log in to one node. Every ssh that daskops or Ansible runs takes its options from here."""

import base64
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from daskops.model.errors import InputError
from daskops.model.node import Node
from daskops.spec.schema import Ssh
from daskops.state import store
from daskops.state.store import Store

CONNECT_SECONDS = 8
PROXIED_SECONDS = 30  # the limit also covers the proxy's own start and login
# Whatever the user's own configuration says, ssh is a plain pipe that asks nothing.
PLAIN = {
    "BatchMode": "yes",
    "StrictHostKeyChecking": "accept-new",
    "UpdateHostKeys": "no",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "PermitLocalCommand": "no",
    "RemoteCommand": "none",
    "RequestTTY": "no",
    "ClearAllForwardings": "yes",
    "ControlMaster": "no",
    "ControlPersist": "no",
}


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

    @property
    def agent_keys(self) -> Path:
        """If this folder exists and no key is named, the agent offers only the keys in it."""
        return self.folder.path("agent-keys") / self.node.id

    @property
    def proxied(self) -> bool:
        return bool(self.settings.jump or self.settings.proxy_command)

    def options(self) -> list[str]:
        options = PLAIN | {
            "ConnectTimeout": str(PROXIED_SECONDS if self.proxied else CONNECT_SECONDS),
            "ServerAliveInterval": "10",
            "ServerAliveCountMax": "4",
            "LogLevel": "ERROR",
            # Addresses are reused, so a host key is pinned to the node's id at first contact.
            "HostKeyAlias": self.node.id,
            "UserKnownHostsFile": _path(self.host_key_file),
            "GlobalKnownHostsFile": "/dev/null",
            "CheckHostIP": "no",
            "ControlPath": _path(self.control_path) if self.control_path else "none",
            "Port": str(self.node.port or ""),
            "User": self.node.user,
            "ProxyCommand": self._proxy_command(),
        }
        if self.key:
            options |= {"IdentityFile": _path(self.key), "IdentitiesOnly": "yes"}
            options |= {"PubkeyAuthentication": "yes"}
        pairs = list(options.items())
        if not self.key and self.agent_keys.exists():
            pairs += [("IdentitiesOnly", "yes")]
            pairs += [("IdentityFile", _path(key)) for key in sorted(self.agent_keys.glob("*.pub"))]
        return [f"-o{name}={value}" for name, value in pairs if value]

    def argv(self, command: list[str], *first_options: str) -> list[str]:
        """ssh takes the first value given for an option, so `first_options` override ours."""
        if self.node.local:
            return ["env", "-u", "SSH_CONNECTION", *command]
        address = str(self.node.address)
        return ["ssh", *first_options, *self.options(), "--", address, _for_any_shell(command)]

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
        return settings.jump and self._through(settings.jump.split(","))

    def _through(self, hops: list[str]) -> str:
        """ProxyJump would pass on none of our options: it could prompt, and would write ~/.ssh."""
        pinned = f"{_path(self.folder.subfolder('host-keys') / 'jump')} ~/.ssh/known_hosts"
        options = PLAIN | {"ConnectTimeout": str(PROXIED_SECONDS), "UserKnownHostsFile": pinned}
        options |= {"IdentityFile": _path(Path(self.settings.key))} if self.settings.key else {}
        options |= {"ProxyCommand": self._through(hops[:-1])} if hops[1:] else {}
        argv = [
            "ssh",
            *(f"-o{name}={value}" for name, value in options.items()),
            f"ssh://{hops[-1]}",
        ]
        return shlex.join(argv).replace("%", "%%") + " -W '[%h]:%p'"


def _for_any_shell(command: list[str]) -> str:
    """Inside quotes, csh still acts on a newline or `!`, and fish on a backslash."""
    line = shlex.join(command)
    if not re.search(r"[\n!\\]", line):
        return line
    coded = base64.b64encode(os.fsencode(line)).decode()
    return f"""sh -c 'eval "exec $(echo {coded} | base64 -d)"'"""


def require_ssh() -> None:
    if not shutil.which("ssh"):
        raise InputError("daskops needs OpenSSH's `ssh` on PATH (package openssh-client).")


def _path(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
