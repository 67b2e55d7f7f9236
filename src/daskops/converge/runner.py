"""Running one playbook through ansible-runner."""

import contextlib
import json
import os
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from importlib.metadata import version
from pathlib import Path

import ansible_runner
import psutil
from packaging.version import Version

from daskops.converge import launcher
from daskops.converge.content import ansible_root
from daskops.converge.events import Outcome, Recorder
from daskops.converge.inventory import Entry

MAX_FORKS = 100
HOSTS = "hosts.json"
UNTRIED = Version("2.22")
NEED_PLAIN = ("daskops_own_roles", "daskops_gpus", "daskops_gpu_image")
# A task tagged needs_NAME does nothing while the variable NAME is empty, as each is by default.
OPTIONAL = (
    "cluster_record",
    "conda_lock",
    "conda_uploads",
    "daskops_gpus",
    "daskops_instance_id",
    "daskops_own_roles",
    "daskops_source",
    "system_commands",
    "system_inherited_keys",
)
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
# ansible-runner writes its whole environment to disk, so it gets no AWS key or other secret.
INHERITED: tuple[str, ...] = (
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "SSH_AUTH_SOCK",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
)
INHERITED += ("SSL_CERT_FILE", "ANSIBLE_COLLECTIONS_PATH")
# The user's SSH settings and proxy command may refer to these.
INHERITED += ("SHELL", "KRB5CCNAME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
INHERITED += ("AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")

SETTINGS = """\
[defaults]
host_key_checking = true
no_target_syslog = true
nocolor = true
deprecation_warnings = false
timeout = 60
# Each poll looks at every host. The default of 1 ms keeps a core busy.
internal_poll_interval = {poll}
[inventory]
enable_plugins = daskops_ec2
any_unparsed_is_failed = true
[connection]
pipelining = true
[ssh_connection]
pipelining = true
usetty = false
"""


@dataclass(frozen=True)
class Run:
    playbook: str
    hosts: Mapping[str, Entry]
    scratch: Path  # a private folder
    seconds: float
    check: bool = False
    on_role: Callable[[str, str], None] = lambda host, role: None
    called_off: Callable[[], str | None] = lambda: None  # returns the reason
    brief: bool = False  # too few tasks to repay Mitogen's start

    @property
    def _flags(self) -> list[str]:
        """A task that `when` skips costs a fork on each host. One that a tag skips is free."""
        flags = ["--check"] if self.check else []
        if self._any_has("daskops_own_roles"):  # they may call daskops's, with other arguments
            return flags
        unneeded = (f"needs_{name}" for name in OPTIONAL if not self._any_has(name))
        # Of daskops's tasks, only those that check a role's arguments are tagged `always`. They
        # are a third of a node's tasks, and the arguments are daskops's own.
        return [*flags, f"--skip-tags={','.join(['always', *unneeded])}"]

    def _any_has(self, variable: str) -> bool:
        return any(host["vars"].get(variable) for host in self.hosts.values())

    @property
    def _strategy(self) -> dict[str, str]:
        """Nodes go at their own pace, so a slow one holds up no other.

        Mitogen keeps one Python running on each node, where Ansible starts one for every task.
        Ansible has deprecated such plugins, so it serves only the releases that it was tried on.
        The user's roles, and the driver's packages and reboot, get Ansible as it comes.
        """
        plain = any(map(self._any_has, NEED_PLAIN))
        plain |= self.brief or os.environ.get("ANSIBLE_STRATEGY") == "free"
        if plain or Version(version("ansible-core")) >= UNTRIED:
            return {"ANSIBLE_STRATEGY": "free"}
        plugins = Path(str(resources.files("ansible_mitogen")), "plugins", "strategy")
        return {"ANSIBLE_STRATEGY": "mitogen_free", "ANSIBLE_STRATEGY_PLUGINS": str(plugins)}

    def outcomes(self) -> dict[str, Outcome]:
        """One for every host. A host with no result is a failure with a cause."""
        recorder = Recorder(self.hosts, self.on_role)
        deadline = time.monotonic() + self.seconds
        stopped: str | None = None

        def should_stop() -> bool:
            nonlocal stopped
            late = time.monotonic() > deadline
            stopped = self.called_off() or (
                f"not done after {self.seconds:.0f} s" if late else None
            )
            if stopped:
                _kill_ansible(folder)
            return stopped is not None

        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            try:
                with _piped(folder / HOSTS, json.dumps(self.hosts)):
                    runner = ansible_runner.Runner(
                        self._configure(folder), event_handler=recorder, cancel_callback=should_stop
                    )
                    exit_code = runner.run()[1]
            except Exception as error:  # ansible-runner raises many kinds, and rows must come
                recorder({"event": "error", "stdout": f"ERROR! {type(error).__name__}: {error}"})
                exit_code = None
            finally:
                _kill_ansible(folder)
        return recorder.close(stopped, exit_code)

    def _configure(self, folder: Path) -> ansible_runner.RunnerConfig:
        root, hosts_file = ansible_root(), folder / HOSTS
        source = folder / "daskops_ec2.yml"
        source.write_text(json.dumps({"plugin": "daskops_ec2", "hosts_file": str(hosts_file)}))
        poll = min(0.01 + len(self.hosts) / 500, 0.1)
        (folder / "ansible.cfg").write_text(SETTINGS.format(poll=poll))
        config = ansible_runner.RunnerConfig(
            private_data_dir=str(folder),
            playbook=str(root / "playbooks" / self.playbook),
            inventory=str(source),
            forks=min(len(self.hosts), MAX_FORKS),
            cmdline=" ".join(self._flags) or None,
            settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
            quiet=True,
        )
        config.prepare()
        config.command = [sys.executable, "-P", launcher.__file__, *config.command]
        config.suppress_ansible_output = True
        config.env = {
            "ANSIBLE_COLLECTIONS_PATH": "~/.ansible/collections:/usr/share/ansible/collections",
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "AWX_ISOLATED_DATA_DIR": config.artifact_dir,
            "ANSIBLE_STDOUT_CALLBACK": "awx_display",
            "ANSIBLE_CALLBACK_PLUGINS": ansible_runner.utils.get_callback_dir(),
            # The environment that daskops is installed in need not be on PATH.
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
            "LC_ALL": LOCALE,
            "PYTHONWARNINGS": "ignore",
            launcher.HEAPS: "1",
            **self._strategy,
            "ANSIBLE_CONFIG": str(folder / "ansible.cfg"),
            "ANSIBLE_HOME": str(folder / "home"),
            "ANSIBLE_ROLES_PATH": f"{root / 'roles'}:~/.ansible/roles",
            "ANSIBLE_INVENTORY_PLUGINS": str(root / "inventory_plugins"),
        }
        return config


@contextlib.contextmanager
def _piped(path: Path, text: str) -> Iterator[None]:
    """A named pipe that gives `text`. The nodes' secrets then never lie in a run's folder."""
    done = threading.Event()

    def feed() -> None:
        while not done.is_set():
            with contextlib.suppress(OSError), path.open("w") as pipe:
                os.mkfifo(fresh := path.with_suffix(".new"), 0o600)
                fresh.replace(path)  # for the next reader, should a role refresh the inventory
                pipe.write(text)

    os.mkfifo(path, 0o600)
    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        yield
    finally:
        done.set()
        while feeder.is_alive():
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            feeder.join(0.01)


def _kill_ansible(folder: Path) -> None:
    """End this run's processes. Ansible's workers leave the group that ansible-runner kills."""
    source = str(folder / "daskops_ec2.yml")
    for process in psutil.process_iter(["cmdline"]):
        if source in (process.info["cmdline"] or []):
            with contextlib.suppress(psutil.Error):
                for each in [*process.children(recursive=True), process]:
                    with contextlib.suppress(psutil.Error):
                        each.kill()
