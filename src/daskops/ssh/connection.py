"""An open SSH connection, which every later ssh to the same node shares."""

import os
import re
import select
import shlex
import subprocess
import time
from collections.abc import Sequence

from daskops.model.errors import DaskopsError
from daskops.model.node import Host
from daskops.ssh import probe
from daskops.ssh.login import CONNECT_SECONDS, Login

PROBE_SECONDS = CONNECT_SECONDS + 22
# A node's watchdog reads these words in command lines. The first keeps the cluster running. The
# second marks work that is daskops's own, and no sign of a user.
HOLD, LOOK = "daskops-hold", "daskops-look"


class SshError(DaskopsError):
    """The message leaves out the address, so that nodes with the same trouble share a cause."""

    def __init__(self, message: str, *, permanent: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.refused = refused  # sshd answered, and turned the key down


class Connection:
    """An ssh process running a shell that waits on our pipe, so it cannot outlive this process."""

    host: Host

    def __init__(self, login: Login, forwards: Sequence[str] = (), hold: bool = False) -> None:
        self.login = login
        options = [f"-L{forward}" for forward in forwards]
        options += ["-oExitOnForwardFailure=yes"] if forwards else ["-oClearAllForwardings=yes"]
        options += ["-oControlMaster=yes"] if login.control_path else []
        self._process = subprocess.Popen(
            login.argv(["sh", "-s", HOLD if hold else LOOK], "-T", *options),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C in a notebook must not cut its tunnel
        )

    def probe(self, prefix: str | None, seconds: float = PROBE_SECONDS) -> None:
        """Wait for the login, and fill in `host`."""
        try:
            script = probe.script(prefix, unprivileged=self.login.node.local)
            self.host = probe.parse(self.login.node, self._ask(script, seconds))
        except BaseException:
            self.close()
            raise

    @property
    def open(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            if pipe:
                pipe.close()

    def as_service(self, command: list[str]) -> list[str]:
        """`command`, run as the user that owns daskops's files."""
        user = self.host.service_user
        if self.host.become == "sudo":
            return ["sudo", "-n", "-H", "-u", user, "--", *command]
        if self.host.become == "su":
            return ["su", "-s", "/bin/sh", "-c", shlex.join(command), user]
        return command

    def as_root(self, command: list[str]) -> list[str]:
        return command if self.host.login == "root" else ["sudo", "-n", "--", *command]

    def argv(self, command: list[str]) -> list[str]:
        """What to run here, for `command` to run on the node over this connection."""
        return self.login.argv(command, "-T", "-oClearAllForwardings=yes")

    def in_environment(self, command: list[str]) -> list[str]:
        return [f"{self.host.node_dir}/bin/activated", *command]

    def run(self, command: list[str], stdin: bytes = b"", seconds: float = 30) -> bytes:
        """Run a command on the node and return its output."""
        argv = self.argv(command)
        try:
            done = subprocess.run(
                argv, input=stdin, capture_output=True, timeout=seconds, check=False
            )
        except subprocess.TimeoutExpired:
            raise SshError(f"no answer within {seconds:.0f} s") from None
        if done.returncode:
            raise _explain(self.login, done.stderr.decode(errors="replace"))
        return done.stdout

    def _ask(self, script: str, seconds: float) -> str:
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin and stdout and stderr
        deadline = time.monotonic() + seconds
        poll = select.poll()
        poll.register(stdout, select.POLLIN)
        output = b""
        try:
            stdin.write(script.encode())
            while probe.END.encode() not in output:
                if not poll.poll(max(deadline - time.monotonic(), 0) * 1000):
                    raise SshError(f"no answer on port {self.login.node.port}")
                if not (chunk := os.read(stdout.fileno(), 65536)):
                    raise BrokenPipeError
                output += chunk
        except BrokenPipeError:
            self._process.wait()
            said = os.read(stderr.fileno(), 65536) or output
            raise _explain(self.login, said.decode(errors="replace")) from None
        return output.decode(errors="replace")


def _explain(login: Login, stderr: str) -> SshError:
    node = login.node
    last = (stderr.strip().splitlines() or ["the connection closed"])[-1].strip()
    if "Host key verification failed" in stderr:
        return SshError(
            "its SSH host key has changed since daskops first logged in. If the machine was "
            f"reinstalled, delete {login.host_key_file}",
            permanent=True,
        )
    if "Permission denied (" in stderr:
        offered = f"the key {login.key}" if login.key else "every key that ssh offered"
        return SshError(
            f"{offered} was refused for {node.user or 'the default user'}. Check the user and "
            "the key; a key with a passphrase must be in the agent (ssh-add)",
            refused=True,
        )
    if "Could not resolve hostname" in stderr:
        return SshError("its host name does not resolve", permanent=True)
    if match := re.search(r"connect to host \S+ port (\d+): (.*)", last):
        return SshError(f"{match[2]} on port {match[1]}")
    return SshError(last.replace(str(node.address), "the node"))
