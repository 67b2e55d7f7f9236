"""Which lock each platform gets: the cluster's, an image's, or a newly solved one."""

import contextlib
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from daskops.environment import sources, uv
from daskops.environment.client import Client
from daskops.environment.solve import Environment
from daskops.model.errors import DaskopsError
from daskops.model.lock import Lock, Locks
from daskops.pipeline import record
from daskops.pipeline.cluster import Cluster
from daskops.spec.schema import CLIENT
from daskops.ssh.connection import Connection, SshError
from daskops.state import store

UPLOADS = "uploads"


def stored(cluster: Cluster, name: str = store.LOCKS) -> Locks | None:
    """By default, the locks of the environment in use."""
    document = cluster.folder.load(name)
    return Locks.model_validate(document) if document else None


def holds(locks: Locks) -> str:
    """What an image's tag says of the environment inside it."""
    return f"{locks.request}-{locks.client}"


class Locking:
    """With `keep`, the cluster's locks hold whatever has become of the environment file."""

    def __init__(
        self, cluster: Cluster, client: Client, relock: bool = False, keep: bool = False
    ) -> None:
        self._cluster, self._client = cluster, client
        self.before, unbuilt = stored(cluster), stored(cluster, store.NEXT_LOCKS)
        self._like = {} if relock or not self.before else self.before.platforms
        self._kept = keep and self.before is not None
        spec, applied = cluster.spec, cluster.applied
        unchanged = applied and applied.environment == spec.environment and not relock
        self._here = f"{store.machine_id()} {client.prefix}" if spec.environment == CLIENT else None
        if self.before and (keep or (unchanged and self._elsewhere)):
            if not keep and self._here:
                cluster.observer.say(
                    "The cluster mirrors another client. --relock follows this one."
                )
            elif not keep:
                cluster.observer.say(
                    f"{spec.environment} is not here, so the cluster keeps its lock"
                )
            self.locks = self.before.model_copy(deep=True)
            self.variables = (cluster.folder.load(store.VARIABLES) or {}).get("variables", {})
            return
        found = self._file
        self.variables = found.wish.variables
        answers = [each for each in (unbuilt, self.before) if each and each.request == found.digest]
        if answers and not relock:
            self.locks = answers[0].model_copy(deep=True)
        else:
            self.locks = Locks(request=found.digest, client=client.digest, made_in=self._here)
            cluster.observer.say(f"The client is {client.description}, Python {client.python}")
            for note in found.wish.notes:
                cluster.observer.say(note)

    @property
    def _elsewhere(self) -> bool:
        setting = self._cluster.spec.environment
        if setting == CLIENT:
            return self.before is not None and self.before.made_in not in (None, self._here)
        return setting is not None and not Path(setting).exists()

    @cached_property
    def _file(self) -> Environment:
        return Environment(self._cluster.spec, self._client, self._cluster.folder.path(UPLOADS))

    @property
    def _environment(self) -> Environment | None:
        """What the locks were solved from, if this machine still has it."""
        absent = self._elsewhere and self._here is None
        return None if absent or self._file.digest != self.locks.request else self._file

    @property
    def text(self) -> str:
        return self.locks.model_dump_json(exclude_none=True) + "\n"

    def lock(self, platform: str) -> Lock:
        if platform not in self.locks.platforms:
            if self._environment is None:
                raise DaskopsError(
                    f"There is no lock for {platform}, and the environment file is not here as it "
                    "was. Run `daskops up` where that file is."
                )
            self._cluster.observer.say(f"Solving the environment for {platform}")
            others = [*self.locks.platforms.values(), *self._like.values(), None]
            lock, notes = self._environment.lock(platform, self._like.get(platform) or others[0])
            self.locks.platforms[platform] = lock
            for note in notes:
                self._cluster.observer.say(note)
        return self.locks.platforms[platform]

    def take_from_image(self, head: Connection) -> None:
        """Use the lock of what a new head's image already holds, if it answers the same request."""
        folder = f"{head.host.prefix}/share"
        with contextlib.suppress(SshError, ValidationError):  # daskops is not in the image
            text = record.read_files(head, folder, [store.LOCKS]).get(store.LOCKS, "")
            if holds(found := Locks.model_validate_json(text)) == holds(self.locks):
                self.locks.platforms |= found.platforms

    def save(self, in_use: bool) -> None:
        """Until the head runs on the new locks, the cluster's are still the old ones."""
        folder = self._cluster.folder
        if self._kept:
            folder.write(store.LOCKS, self.text)
            return
        folder.save(store.VARIABLES, {"variables": self.variables})
        folder.write(store.NEXT_LOCKS, self.text)
        if in_use:
            folder.path(store.NEXT_LOCKS).replace(folder.path(store.LOCKS))

    def for_builder(self, platform: str) -> dict[str, object]:
        """The conda role's variables on a node that downloads and builds."""
        lock, uploads = self.lock(platform), self._cluster.folder.path(UPLOADS)
        packages = sources.expanded(self._cluster.spec.packages)
        own = (uploads / p.sha256 / p.filename for p in [*lock.packages, *lock.head_packages])
        return {
            "conda_lock": lock.model_dump_json(),  # Ansible would look into each part of a dict
            "conda_record": self.text,
            "conda_uploads": [str(path) for path in own if path.exists()],
            "conda_indexes": uv.index_variables(packages),
            "daskops_proxy": packages.proxy or "",
            "daskops_secret_urls": self._environment.secret_urls() if self._environment else [],
        }
