"""An open SSH connection, which every later ssh to the same node shares."""

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from daskops.model.errors import DaskopsError
from daskops.model.node import Host
from daskops.ssh import probe
from daskops.ssh.login import PROXIED_SECONDS, Login

SSH_FAILED = 255
PROBE_SECONDS = PROXIED_SECONDS + 15
# A node's watchdog reads these words in command lines. The first keeps the cluster running. The
# second marks work that is daskops's own, and no sign of a user.
HOLD, LOOK = "daskops-hold", "daskops-look"
TURN, OUR_TURN = "daskops-turn-", "daskops-turn-ours"
BEAT_SECONDS = 10


class SshError(DaskopsError):
    """The message leaves out the address, so that nodes with the same trouble share a cause."""

    def __init__(
        self, message: str, *, permanent: bool = False, refused: bool = False, crowded: bool = False
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.refused = refused  # sshd answered, and turned the key down
        self.crowded = crowded  # it hung up before every key had been offered


class Command:
    """A process of this machine that speaks to a node."""

    def __init__(self, login: Login, argv: list[str]) -> None:
        self._login, pipe = login, subprocess.PIPE
        self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe)

    def finish(self, stdin: bytes, seconds: float) -> bytes:
        """Give it its input, and return its output."""
        try:
            output, errors = self._process.communicate(stdin, seconds)
        except subprocess.TimeoutExpired:
            raise SshError(f"no answer within {seconds:.0f} s") from None
        finally:
            self.close()
        if self._process.returncode:
            raise _explain(self._login, errors.decode(errors="replace"))
        return output

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()


class Connection:
    """An ssh process running a shell that waits on our pipe, so it cannot outlive this process."""

    host: Host

    def __init__(self, login: Login, hold: bool = False) -> None:
        self.login = login
        self.has_turn = False
        options = ["-oControlMaster=yes"] if login.control_path else []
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
            self._probe = probe.script(prefix, unprivileged=self.login.node.local)
            self.host = probe.parse(self.login.node, self._ask(self._probe, probe.END, seconds))
        except BaseException:
            self.close()
            raise

    def take_turn(self, holder: list[str], on_wait: Callable[[], None], seconds: float) -> bool:
        """Have the connection run `holder` for as long as it lasts. False if the time ran out."""
        said = self._ask(f"{shlex.join(holder)}; exit\n", TURN, PROBE_SECONDS)
        with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread once it is exiting
            threading.Thread(target=self._beat, daemon=True).start()
        if OUR_TURN not in said:
            on_wait()
            try:
                self._ask("", OUR_TURN, seconds)
            except SshError:
                if self.open:
                    return False
                raise
            facts = self.run(["sh", "-s"], self._probe.encode())  # the other may have changed it
            self.host = probe.parse(self.login.node, facts.decode(errors="replace"))
        self.has_turn = True
        return True

    @property
    def open(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        if self.open:  # with its proxy command, which ssh leaves behind when it is killed
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)
        self._reap()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            if pipe:
                pipe.close()

    def forward(self, forwards: Sequence[str]) -> None:
        """Added to the open connection, so that those in the user's configuration are not."""
        argv = ["ssh", "-F", os.devnull, "-S", str(self.login.control_path), "-O", "forward"]
        Command(self.login, [*argv, *(f"-L{each}" for each in forwards), "node"]).finish(b"", 30)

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
        return self.login.argv(command, "-T")

    def in_environment(self, command: list[str]) -> list[str]:
        return [f"{self.host.node_dir}/bin/activated", *command]

    def run(self, command: list[str], stdin: bytes = b"", seconds: float = 30) -> bytes:
        """Run a command on the node and return its output."""
        return self.begin(command).finish(stdin, seconds)

    def begin(self, command: list[str]) -> "Command":
        """Start a command on the node, whose input comes later."""
        return Command(self.login, self.argv(command))

    def _reap(self) -> None:
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _beat(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # the connection has closed
            while self._process.stdin.write(b"\n"):
                time.sleep(BEAT_SECONDS)

    def _ask(self, script: str, until: str, seconds: float) -> str:
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin and stdout and stderr
        deadline = time.monotonic() + seconds
        poll = select.poll()
        poll.register(stdout, select.POLLIN)
        output = b""
        try:
            stdin.write(script.encode())
            while until.encode() not in output:
                if not poll.poll(max(deadline - time.monotonic(), 0) * 1000):
                    port = self.login.node.port
                    raise SshError(f"no answer on port {port}" if port else "no answer from sshd")
                if not (chunk := os.read(stdout.fileno(), 65536)):
                    raise BrokenPipeError
                output += chunk
        except BrokenPipeError:
            self._reap()
            os.set_blocking(stderr.fileno(), False)  # a proxy command may still hold it open
            said = stderr.read(65536) or output
            # ssh ends its lines with \r\n, and writes none if a proxy ends before it has spoken.
            silent = self._process.returncode == SSH_FAILED and not (output or b"\r" in said)
            raise _explain(self.login, said.decode(errors="replace"), silent) from None
        return output.decode(errors="replace")


def _explain(login: Login, stderr: str, ssh_was_silent: bool = False) -> SshError:
    node = login.node
    last = (stderr.strip().splitlines() or ["the connection closed"])[-1].strip()
    own, cut_off, _ = re.split(
        r"(kex_exchange_identification|Connection closed by UNKNOWN|$)", stderr, maxsplit=1
    )
    if login.proxied and (cut_off or ssh_was_silent) and own.strip():
        said = own.strip().splitlines()[-1].strip()
        return SshError(f"the jump host or proxy command failed: {said}")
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
    if "Too many authentication failures" in stderr:
        message = "it hung up before ssh had offered the right key"
        return SshError(message, permanent=True, crowded=True)
    if "Could not resolve hostname" in stderr:
        return SshError("its host name does not resolve", permanent=True)
    if match := re.search(r"connect to host \S+ port (\d+): (.*)", last):
        return SshError(f"{match[2]} on port {match[1]}")
    return SshError(last.replace(str(node.address), "the node"))
