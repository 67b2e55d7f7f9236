"""The first thing run on a node: it reads what kind of machine this is, and changes nothing."""

import json
import shlex
from typing import Any

from daskops.model.node import Host, Node

END = "daskops-probe-end"
PLATFORMS = {"Linux x86_64": "linux-64", "Linux aarch64": "linux-aarch64"}

SCRIPT = """\
fact() { printf 'daskops-%s=%s\\n' "$1" "$2"; }
has() { command -v "$1" >/dev/null 2>&1; }
echo
fact system "$(uname -sm)"
fact cores "$(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc || echo 1)"
fact login "$(id -un)"
fact home "$HOME"
for python in /usr/bin/python3 python3 python3.13 python3.12 python3.11 python3.10 python3.9; do
  if "$python" -ISc 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null 2>/dev/null; then
    fact python "$(command -v "$python")"
    break
  fi
done

set -- $SSH_CONNECTION
address=$3 machine="$(uname -n) $4"
case $address in 127.*|::1)
  machine="$machine $address"
  address=$(hostname -I 2>/dev/null | cut -d' ' -f1) ;;
esac
fact address "${address:-$3}"

# Machines that share a home folder share its environments, but each needs its own settings.
case $prefix in "~"*) prefix=$HOME${prefix#"~"} ;; esac
base=${prefix:-$HOME/.daskops}
node=$base/node-$(echo "$machine" | cksum | cut -d' ' -f1)
own=
case $prefix in "$HOME"/*) own=yes ;; esac
if [ -e "$node" ] || [ -O "$prefix" ]; then own=yes; fi

become= elevated=
if [ -n "$unprivileged" ]; then :
elif [ "$(id -u)" = 0 ]; then
  if sudo -n true </dev/null 2>/dev/null; then become=sudo; else become=su; fi
elif [ -z "$own" ] && sudo -n true </dev/null 2>/dev/null; then
  become=sudo elevated='sudo -n'
fi
if [ -n "$become" ]; then
  base=${prefix:-/opt/daskops}
  node=$base/node
fi
fact become "$become"
fact prefix "$base"
fact node_dir "$node"
$elevated sh -c '
  fact() { printf "daskops-%s=%s\\n" "$1" "$2"; }
  fact cluster "$(cat "$1/cluster")"
  fact environment "$(readlink "$1/env")"
  last=$1/run/fingerprint
  if [ -S "$1/run/supervisor.sock" ] && [ -z "$(find "$1/bin" "$1/etc" -cnewer "$last")" ]; then
    fact fingerprint "$(cat "$last")"
  fi
  fact revision "$(cat "$1/record/revision")"
  fact service_files "$(cat "$1/etc/service-files")"
  fact prefix_holds "$(ls -A "$2" | tr "\\n" /)"
' sh "$node" "$base" </dev/null 2>/dev/null
fact boot_id "$(cat /proc/sys/kernel/random/boot_id) $(cut -d' ' -f22 /proc/1/stat 2>/dev/null)"
state=/run/daskops-watchdog/state.json
if [ -n "$(find $state -mmin -1 2>/dev/null)" ]; then fact watchdog "$(cat $state)"; fi

if [ -n "$become" ] && [ -d /run/systemd/system ]; then fact boot systemd
elif [ -z "$unprivileged" ] && has crontab; then fact boot cron
else fact boot none
fi
if [ -d /etc/needrestart/conf.d ]; then fact needrestart yes; fi
"""


class Unsupported(Exception):
    """daskops cannot run on this machine."""


def script(prefix: str | None, unprivileged: bool) -> str:
    settings = f"prefix={shlex.quote(prefix or '')} unprivileged={'yes' if unprivileged else ''}"
    return f"{settings}\n{SCRIPT}echo {END}\n"


def parse(node: Node, output: str) -> Host:
    """Read the facts, passing over whatever the login scripts printed."""
    lines = (line.partition("=") for line in output.splitlines() if line.startswith("daskops-"))
    facts: dict[str, Any] = {name.removeprefix("daskops-"): value for name, _, value in lines}
    if facts["system"] not in PLATFORMS:
        raise Unsupported(f"nodes must be Linux on x86-64 or arm64, not {facts['system']}")
    if "python" not in facts:
        raise Unsupported("it has no Python 3.9 or newer, which Ansible needs")
    held = set(facts["prefix_holds"].split("/")) - {"", "lost+found"}
    if held and ".daskops" not in held:
        # daskops takes the prefix over, and deletes it in the end.
        raise Unsupported(f"{facts['prefix']} holds other files. Set `prefix` to a new folder")
    cluster_name, _, cluster_id = facts["cluster"].partition(" ")
    return Host(
        platform=PLATFORMS[facts["system"]],
        cores=int(facts["cores"]),
        python=facts["python"],
        address=node.private_address or facts["address"],
        login=facts["login"],
        home=facts["home"],
        become=facts["become"] or None,
        boot=facts["boot"],
        needrestart="needrestart" in facts,
        prefix=facts["prefix"],
        node_dir=facts["node_dir"],
        cluster_name=cluster_name,
        cluster_id=cluster_id,
        revision=int(facts["revision"]) if facts["revision"].isdecimal() else 0,
        service_files=facts["service_files"],
        inputs=facts.get("fingerprint", "").partition(" ")[0],
        has_software="envs" in held,
        has_environment=bool(facts["environment"]),
        boot_id=facts["boot_id"],
        watchdog=json.loads(facts.get("watchdog") or "{}"),
    )
