"""ansible-playbook, spared some work that gains it nothing. Run as a script."""

import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def lighten_mitogen() -> None:
    import ansible
    import mitogen.minify
    from ansible_mitogen import module_finder

    builtin, scan = Path(ansible.__file__).with_name("module_utils"), module_finder.scan

    def scan_our_own(module_name: str, module_path: str, search_path: Sequence[str]) -> Any:
        """Ansible's libraries reach a node anyway, and would be compiled here for each module."""
        return scan(module_name, module_path, [p for p in search_path if Path(p) != builtin])

    module_finder.scan = scan_our_own
    mitogen.minify.minimize_source = mitogen.core.to_text  # it takes longer than the bytes it saves


def main() -> None:
    # A collection in one of Ansible's forks copies every page that it looks at.
    gc.set_threshold(200_000)
    from ansible.cli.playbook import main as ansible_playbook

    if os.environ["ANSIBLE_STRATEGY"].startswith("mitogen"):
        lighten_mitogen()
    gc.freeze()
    sys.argv = sys.argv[1:]
    ansible_playbook()


if __name__ == "__main__":
    main()
