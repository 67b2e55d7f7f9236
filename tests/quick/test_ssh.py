"""Keys, the user's own SSH settings, and what a proxy says, against the real OpenSSH client."""

import subprocess
from pathlib import Path

import psutil
import pytest
from support.cli import eventually
from support.processes import has_ended

from daskops import InputError
from daskops.model.node import Node
from daskops.spec.schema import Ssh
from daskops.ssh import keys
from daskops.ssh.connection import Connection, SshError
from daskops.ssh.login import Login
from daskops.state.store import Place, Store


def login(**settings):
    node = Node("i-0", 0, "head", None, "ana", "127.0.0.1")
    return Login(node, Ssh(**settings), Store(Place("lab")))


@pytest.fixture
def key(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "key"], check=True)
    return Path("key")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("chmod 644 key", "Run: chmod 600 key"),
        ("ssh-keygen -qp -P '' -N passphrase -f key", "has a passphrase, and is not in the agent"),
        ("sed -i 's/$/\\r/' key", "Windows line endings"),
        ("truncate -s -1 key", "none after its last line"),
        ("echo PuTTY-User-Key-File-3: ssh-ed25519 > key", "PuTTY's format"),
        ("cat key.pub > key", "not a private key"),
        ("rm key", "does not exist"),
    ],
)
def test_a_key_that_ssh_cannot_use_is_named_before_any_login(key, spoil, message):
    keys.check(key)
    subprocess.run(spoil, shell=True, check=True)
    with pytest.raises(InputError, match=message):
        keys.check(key)


def test_the_users_own_settings_cannot_prompt_forward_or_turn_checking_off(key):
    theirs = {
        "batchmode": ("no", "yes"),
        "stricthostkeychecking": ("no", "accept-new"),
        "requesttty": ("force", "false"),
        "forwardagent": ("yes", "no"),
        "forwardx11": ("yes", "no"),
        "permitlocalcommand": ("yes", "no"),
        "pubkeyauthentication": ("no", "true"),
        "identitiesonly": ("no", "yes"),
        "localforward": ("8888 localhost:8888", None),
    }
    Path("config").write_text("".join(f"{name} {pair[0]}\n" for name, pair in theirs.items()))
    argv = login(key=str(key.absolute())).argv(["true"], "-G", "-F", "config")
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines()
    effective = dict(line.split(maxsplit=1) for line in lines)
    assert {name: effective.get(name) for name in theirs} == {n: p[1] for n, p in theirs.items()}


@pytest.mark.parametrize("said", ["Host key verification failed.", "TargetNotConnected"])
def test_a_proxys_failure_is_not_blamed_on_the_node(said):
    connection = Connection(login(proxy_command=f"sh -c 'echo {said} >&2'"))
    with pytest.raises(SshError, match=f"^the jump host or proxy command failed: {said}$"):
        connection.probe(None)


def test_a_proxy_is_named_even_if_it_ends_before_ssh_has_spoken(monkeypatch):
    silent_ssh = ["sh", "-c", "echo Host key verification failed. >&2; exit 255"]
    monkeypatch.setattr(Login, "argv", lambda *arguments: silent_ssh)
    with pytest.raises(SshError, match=r"^the jump host or proxy command failed: Host key"):
        Connection(login(proxy_command="false")).probe(None)


def test_a_proxy_that_hangs_is_given_up_on_and_ended():
    connection = Connection(login(proxy_command="sleep 600"))
    ssh = psutil.Process(connection._process.pid)
    (proxy,) = eventually(ssh.children)
    with pytest.raises(SshError, match="no answer"):
        connection.probe(None, 0.2)
    eventually(lambda: has_ended(proxy))
