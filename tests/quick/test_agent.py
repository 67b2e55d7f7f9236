"""Running the agent's scripts, with this machine as the head."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cli import eventually
from support.processes import command_lines, has_ended

from daskops.model.node import Node
from daskops.pipeline import services
from daskops.spec.schema import Ssh
from daskops.ssh.connection import LOOK, Connection, SshError
from daskops.ssh.login import Login


@pytest.fixture
def head(monkeypatch):
    activated = Path("bin/activated")
    activated.parent.mkdir()
    activated.write_text(f'#!/bin/sh\nshift; exec {sys.executable} "$@"')
    activated.chmod(0o755)
    monkeypatch.setattr(services, "agent_script", str.encode)  # a script's name is its text
    head = Connection(Login(Node("here", 0, "head", None, "", None, local=True), Ssh(), None))
    head.host = SimpleNamespace(node_dir=Path.cwd(), become=None, service_user="")
    yield head
    head.close()


def agents():
    return [each for each, line in command_lines().items() if {LOOK, "-Ic"} <= set(line)]


def test_a_request_may_be_longer_than_a_command_line(head):
    workers = {f"i-{n:017x}": [f"i-{n:017x}-{p}" for p in range(8)] for n in range(2000)}
    echo = "import sys; print(sys.argv[1])"
    assert services.ask_agent(head, echo, workers, 60) == workers


def test_a_script_that_hangs_ends_itself(head):
    with pytest.raises(SshError):
        services.start_agent(head, 600).finish(b'[1, "", "import time; time.sleep(600)"]', 600)


def test_an_activation_that_hangs_is_ended(head):
    Path("bin/activated").write_text("#!/bin/sh\nsleep 600")
    with pytest.raises(SshError):
        services.start_agent(head, 0.2).finish(b"", 600)


def test_an_agent_that_is_never_asked_is_not_left_behind(head):
    started = services.start_agent(head, 600)
    running = eventually(lambda: agents()[1:])  # after `timeout` itself
    started.close()
    eventually(lambda: all(map(has_ended, running)))


def test_an_early_agent_is_replaced_and_not_joined_by_another(head):
    early = services.EarlyAgent(head)
    early.start()
    first = eventually(lambda: agents()[1:])
    early.start()
    eventually(lambda: all(map(has_ended, first)))
    assert services.ask_agent(head, "print([1])", {}, 60, early.command) == [1]
