"""Where the playbooks, roles and inventory plugin are."""

import functools
import hashlib
from pathlib import Path

# The parts of daskops itself that services restart on, after an upgrade.
SERVICE_FILES = (
    "cluster/files/dask_main.py",
    "cluster/templates/*",
    "cluster/vars/*",
    "dask_*/files/*.py",
    "dask_*/vars/*",
    "jupyter/vars/*",
)


def ansible_root() -> Path:
    """The folder that holds `playbooks`, `roles` and `inventory_plugins`."""
    package = Path(__file__).resolve().parents[1]
    # A wheel carries them inside the package; a checkout has them at its top.
    return package / "_ansible" if (package / "_ansible").is_dir() else package.parents[1]


@functools.cache
def digest(*patterns: str) -> str:
    """Of the files under `ansible_root` that match."""
    paths = sorted(path for pattern in patterns for path in ansible_root().glob(pattern))
    files = (path for path in paths if path.is_file() and path.suffix != ".pyc")
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def service_files() -> str:
    return digest(*(f"roles/{each}" for each in SERVICE_FILES))
