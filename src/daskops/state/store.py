"""One cluster's folder on the user's machine."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from daskops.model.errors import DaskopsError
from daskops.model.observer import Observer

FORMAT = 1
LOCK_SECONDS = 1800

PLACE = "place.json"
ID = "id"
APPLIED = "applied.json"
LOCKS = "locks.json"
NEXT_LOCKS = "locks-next.json"  # solved, and not yet built
VARIABLES = "variables.json"  # those of the environment file
RUNNING = "running.json"
LAUNCHES = "launches.json"
MACHINES = "machines.json"
CA, CERTIFICATE, TLS_KEY = "ca.pem", "cert.pem", "key.pem"
TOKEN = "jupyter-token"
SSH_KEY = "ssh-key"
ROLES = "roles.json"  # the files of the user's own, if there are any
REVISION = "revision"  # on the head only
# What the head also holds, so that a machine without this folder can take the cluster over.
RECORD = (ID, APPLIED, VARIABLES, CA, CERTIFICATE, TLS_KEY, TOKEN)


def home() -> Path:
    folder = os.environ.get("DASKOPS_HOME") or platformdirs.user_state_dir("daskops")
    return Path(folder).expanduser().absolute()


@dataclass(frozen=True)
class Place:
    """What tells a cluster from others of the same name."""

    name: str
    region: str = ""
    account: str = ""
    owner: str = ""
    endpoint: str = ""
    head: str = ""  # for existing machines


class Store:
    def __init__(self, place: Place) -> None:
        self.place = place
        digest = hashlib.sha256(json.dumps(asdict(place)).encode()).hexdigest()[:8]
        self.folder = home() / "clusters" / f"{place.name}-{digest}"

    def path(self, name: str) -> Path:
        return self.folder / name

    def subfolder(self, name: str) -> Path:
        self._create()
        self.path(name).mkdir(mode=0o700, exist_ok=True)
        return self.path(name)

    def read(self, name: str) -> str | None:
        try:
            return self.path(name).read_text()
        except FileNotFoundError:
            return None

    def write(self, name: str, text: str) -> None:
        self._create()
        write_privately(self.path(name), text)

    def load(self, name: str) -> Any:
        return _load(self.path(name))

    def save(self, name: str, document: dict[str, Any]) -> None:
        self.write(name, dump(document))

    def applied(self) -> dict[str, Any]:
        """Empty if there is none, as when another command has just destroyed the cluster."""
        return self.load(APPLIED) or {"spec": {}, "file": {}}

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def turn(self, observer: Observer) -> Iterator[None]:
        """Hold the cluster against other commands on this machine."""
        (home() / "locks").mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(home() / "locks" / self.folder.name)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            observer.say(f"Waiting for another daskops command on {self.place.name}")
            try:
                lock.acquire(timeout=LOCK_SECONDS)
            except Timeout:
                raise DaskopsError(f"Another command still holds {self.place.name}.") from None
        try:
            yield
        finally:
            lock.release()

    def _create(self) -> None:
        if not self.path(PLACE).exists():
            write_privately(self.path(PLACE), dump({"place": asdict(self.place)}))


def known(name: str | None = None) -> list[Store]:
    """The clusters that this machine has set up."""
    places = [_load(path) for path in sorted(home().glob(f"clusters/*/{PLACE}"))]
    stores = [Store(Place(**document["place"])) for document in places if document]
    return [s for s in stores if name in (None, s.place.name) and s.path(APPLIED).exists()]


def machine_id() -> str:
    """Marks this machine's firewall rule, among colleagues'."""
    path = home() / "machine-id"
    if not path.exists():
        write_privately(path, secrets.token_hex(6))
    return path.read_text()


def dump(document: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **document}, sort_keys=True) + "\n"


def _load(path: Path) -> Any:
    try:
        document = json.loads(path.read_text())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DaskopsError(f"{path} is damaged ({error}). Delete it and try again.") from None
    if document.get("format") != FORMAT:
        raise DaskopsError(f"{path} was written by a newer daskops. Upgrade daskops.")
    return document


def write_privately(path: Path, text: str) -> None:
    """Mode 0600, and whole or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)
