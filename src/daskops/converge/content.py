"""Where the playbooks, roles and inventory plugin are."""

from pathlib import Path


def ansible_root() -> Path:
    """The folder that holds `playbooks`, `roles` and `inventory_plugins`."""
    package = Path(__file__).resolve().parents[1]
    # A wheel carries them inside the package; a checkout has them at its top.
    return package / "_ansible" if (package / "_ansible").is_dir() else package.parents[1]
