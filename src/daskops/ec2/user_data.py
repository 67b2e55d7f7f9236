"""What cloud-init is asked to do. Any process on a node can read it, so it holds no secret."""

import json
import shlex
from typing import Any

from daskops.spec.schema import Spec

# The login user that cloud-init is asked to make on an image whose own is not known.
MADE_USER = "ec2-user"
MIN_SECONDS = 30  # for daskops to log in
# A node is spared once its watchdog has run, and while a command is at work on it.
UNLESS_PROVISIONED = (
    "test -e /run/daskops-watchdog/state.json || grep -qs daskops-hol[d] /proc/[0-9]*/cmdline "
    "|| systemctl poweroff"
)


def for_node(spec: Spec) -> dict[str, Any]:
    """A node that is launched and never provisioned powers itself off."""
    if not (limits := [each for each in (spec.idle_timeout, spec.max_lifetime) if each]):
        return {}
    seconds = max(min(limits), MIN_SECONDS)
    timer = [f"--on-active={seconds}", f"--on-unit-active={seconds}"]
    options = ["--unit=daskops-unprovisioned", "--timer-property=AccuracySec=1"]
    command = shlex.join(["systemd-run", *options, *timer, "sh", "-c", UNLESS_PROVISIONED])
    # This runs so early that systemd-run, which waits for D-Bus, would hang the boot.
    return {"bootcmd": [f"{command} </dev/null >/dev/null 2>&1 &"]}


def for_builder(seconds: int) -> dict[str, Any]:
    """A builder ends itself if whoever launched it is gone."""
    return {"runcmd": [["systemd-run", f"--on-active={seconds}", "systemctl", "poweroff"]]}


def document(config: dict[str, Any], user_known: bool) -> str:
    user = {} if user_known else {"user": {"name": MADE_USER}}
    return "#cloud-config\n" + json.dumps(config | user)
