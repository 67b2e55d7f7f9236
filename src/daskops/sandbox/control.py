"""Starting, finding and stopping the sandbox."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable

import psutil
from filelock import FileLock

from daskops.model.errors import DaskopsError, InputError
from daskops.sandbox import containers, images, network
from daskops.sandbox.system import RUN_DIR, run

SERVER = "daskops.sandbox.server"
RECORD = RUN_DIR / "server.json"
LOG = RUN_DIR / "server.log"
CALLS = RUN_DIR / "calls.log"  # a line for each call that daskops makes: account and action
LOCK = RUN_DIR.with_suffix(".lock")
ADDRESS_PATH = "/sandbox/caller-address"
FAULT_PATH = "/sandbox/fault"
REGION = "us-east-1"
START_SECONDS = 120

# Each tool, and the Debian package that has it.
TOOLS = {
    "podman": "podman",
    "runc": "runc",
    "mmdebstrap": "mmdebstrap",
    "nft": "nftables",
    "ip": "iproute2",
    "losetup": "mount",
}
# These would take a request past the sandbox's endpoint or its dummy credentials.
OVERRIDES = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SESSION_TOKEN",
    *(f"AWS_ENDPOINT_URL_{name}" for name in ("EC2", "IAM", "PRICING", "SERVICE_QUOTAS", "STS")),
)


def start(say: Callable[[str], None]) -> str:
    """Start the sandbox unless it is running, and return its endpoint."""
    _check_host()
    with FileLock(LOCK):
        if _server() is None:
            _clean()
            RUN_DIR.mkdir(mode=0o755)
            say("Preparing the Debian image (the first time, this takes about a minute)")
            images.DEFAULT.build()
            try:
                network.create()
                _spawn()
            except Exception:
                _clean()
                raise
        return endpoint()


def stop() -> bool:
    """Remove everything that the sandbox made but its stock images. Say if it was running."""
    _check_host()
    with FileLock(LOCK):
        running = _server() is not None
        _clean()
    return running


def endpoint() -> str:
    if _server() is None:
        raise DaskopsError("The sandbox is not running. Start it with `daskops sandbox start`.")
    return f"http://127.0.0.1:{json.loads(RECORD.read_text())['port']}"


def variables() -> dict[str, str]:
    """The environment that points AWS clients at the sandbox."""
    url = endpoint()
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_ACCESS_KEY_ID": "sandbox",
        "AWS_SECRET_ACCESS_KEY": "sandbox",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "DASKOPS_ADDRESS_URL": url + ADDRESS_PATH,
    }


def exec_argv(instance_id: str, command: list[str], terminal: bool) -> list[str]:
    """The command line that runs `command` as root in an instance, without SSH."""
    endpoint()
    name = containers.name_of(instance_id)
    if name not in run(*containers.PODMAN, "ps", "--format={{.Names}}").split():
        raise DaskopsError(f"The sandbox has no running instance {instance_id}.")
    return [*containers.PODMAN, "exec", "-it" if terminal else "-i", name, *command]


def fault(kind: str, access_key: str, **settings: object) -> None:
    """Have the daemon make something go wrong, in the account of that key."""
    request = urllib.request.Request(
        endpoint() + FAULT_PATH,
        json.dumps({"kind": kind.replace("-", "_"), "settings": settings}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Credential={access_key}/"},
    )
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    except urllib.error.HTTPError as error:
        raise InputError(error.read().decode()) from None


def announce(port: int) -> None:
    """Called by the daemon once it listens."""
    draft = RECORD.with_suffix(".new")
    draft.write_text(json.dumps({"pid": os.getpid(), "port": port}))
    draft.replace(RECORD)


def _check_host() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise InputError("The sandbox needs Linux and root: it makes a bridge and routes.")
    if missing := [package for tool, package in TOOLS.items() if not shutil.which(tool)]:
        raise InputError(f"The sandbox needs more tools: apt-get install {' '.join(missing)}")
    if not all(map(importlib.util.find_spec, ("moto", "flask", "flask_cors", "dnslib"))):
        raise InputError("The sandbox needs its extra: install daskops as `daskops[sandbox]`.")


def _server() -> psutil.Process | None:
    with contextlib.suppress(FileNotFoundError, psutil.Error):
        process = psutil.Process(json.loads(RECORD.read_text())["pid"])
        if SERVER in process.cmdline():
            return process
    return None


def _spawn() -> None:
    with LOG.open("w") as log:
        daemon = subprocess.Popen(
            [sys.executable, "-m", SERVER],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
            start_new_session=True,
        )
    deadline = time.monotonic() + START_SECONDS
    while not RECORD.exists():
        if daemon.poll() is not None or time.monotonic() > deadline:
            daemon.kill()
            raise DaskopsError(f"The sandbox did not start:\n{LOG.read_text()[-2000:]}")
        time.sleep(0.05)


def _clean() -> None:
    if server := _server():
        for process in (server, *server.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    if RUN_DIR.exists():
        containers.remove_all()
        images.remove_captured()
        shutil.rmtree(images.BUILDS, ignore_errors=True)
        network.remove()
        shutil.rmtree(RUN_DIR)
