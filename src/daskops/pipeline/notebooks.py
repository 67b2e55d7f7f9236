"""Saving the head's notebooks and scripts before the head goes."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from daskops.converge.content import ansible_root
from daskops.model.node import Node
from daskops.model.report import count
from daskops.pipeline import services
from daskops.pipeline.cluster import Cluster
from daskops.pipeline.reach import Reach
from daskops.ssh.connection import Connection
from daskops.state import store

LIMIT = 100_000_000
SECONDS = 900
SUMMARY = "summary.json"
EXAMPLE = "roles/jupyter/files/getting-started.ipynb"


@dataclass
class Saved:
    folder: Path | None = None
    files: int = 0
    unsaved: list[str] = field(default_factory=list)
    others: int = 0  # files that are neither notebooks nor scripts

    def describe(self) -> list[str]:
        lines = []
        if self.folder:
            lines.append(f"Saved {count(self.files, 'file')} from the head in {self.folder}")
        if self.unsaved:
            names = ", ".join(self.unsaved[:5]) + (", ..." if self.unsaved[5:] else "")
            lines.append(f"NOT saved, being unreadable or past the limit of 100 MB: {names}")
        if self.others:
            lines.append(f"NOT saved: {count(self.others, 'other file')} on the head, such as data")
        return lines


def rescue(cluster: Cluster, reach: Reach, head: Node) -> list[str]:
    """Save what can be saved, and say what was and was not."""
    try:
        cluster.check_keys()
        saved = save(cluster.name, reach.to(head), whole_home=cluster.fleet is not None)
    except Exception as error:  # nothing here may keep a user from ending the bill
        reason = str(error).partition(", which was kept")[0]
        return [f"The head's notebooks and scripts could NOT be saved: {reason}"]
    if cluster.fleet is None and (saved.files or saved.others):
        saved.others, saved.unsaved = 0, []
        return [*saved.describe(), f"Your own files stay in {reach.to(head).host.workdir}"]
    return saved.describe()


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    # tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2.
    path = (folder / member.name).resolve()
    if not path.is_relative_to(folder.resolve()) or (content := tar.extractfile(member)) is None:
        raise ValueError(f"the head sent an unexpected entry, {member.name!r}")
    path.parent.mkdir(parents=True, exist_ok=True)
    # On a disk that ignores case, two of the head's names can be one.
    while path.exists():
        path = path.with_stem(f"{path.stem}-again")
    path.write_bytes(content.read())


def save(name: str, head: Connection, whole_home: bool) -> Saved:
    host = head.host
    roots = {"notebooks": host.workdir}
    if whole_home:
        roots = {"home": host.home} | (roots if host.become else {})
    request = {
        "roots": roots,
        "limit": LIMIT,
        "summary": SUMMARY,
        "example": hashlib.sha256((ansible_root() / EXAMPLE).read_bytes()).hexdigest(),
    }
    # The two folders belong to different users.
    as_root = ["sudo", "-n"] if host.become == "sudo" else []
    command = [*as_root, host.python, "-IS", "-", json.dumps(request)]
    packed = head.run(command, services.agent_script("notebooks"), SECONDS)
    # Whatever the login scripts printed comes before gzip's magic number.
    with tarfile.open(fileobj=io.BytesIO(packed[packed.find(b"\x1f\x8b") :])) as tar:
        *members, summary = tar.getmembers()
        saved = Saved(files=len(members), **json.load(tar.extractfile(summary) or io.BytesIO()))
        if members:
            saved.folder = store.home() / "saved" / f"{name}-{datetime.now():%Y%m%d-%H%M%S-%f}"
            saved.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for member in members:
                _write(tar, member, saved.folder)
    return saved
