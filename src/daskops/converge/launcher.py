"""ansible-playbook, spared some work that gains it nothing. Run as a script."""

import copy
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

FIRST_TEMPLATE = "{{ [] | join is string }}"


def lighten_mitogen() -> None:
    import ansible
    import mitogen.minify
    from ansible_mitogen import affinity, module_finder

    builtin, scan = Path(ansible.__file__).with_name("module_utils"), module_finder.scan

    def scan_our_own(module_name: str, module_path: str, search_path: Sequence[str]) -> Any:
        """Ansible's libraries reach a node anyway, and would be compiled here for each module."""
        return scan(module_name, module_path, [p for p in search_path if Path(p) != builtin])

    module_finder.scan = scan_our_own
    affinity.policy = affinity.Policy()  # or waves that overlap are all pinned to the same cores
    mitogen.minify.minimize_source = mitogen.core.to_text  # it takes longer than the bytes it saves


def lighten_templates() -> None:
    """The lookup copies every variable whole, only to add some beside them."""
    from ansible.plugins.loader import lookup_loader

    lookup = lookup_loader.get("ansible.builtin.template")
    vars(sys.modules[lookup.__module__])["deepcopy"] = copy.copy


def load_before_forking() -> None:
    """Each task on each host runs in a new fork, which would load these again."""
    from ansible.plugins.loader import action_loader, lookup_loader
    from ansible.template import Templar, trust_as_template

    Templar(variables={}).template(trust_as_template(FIRST_TEMPLATE))
    action_loader.get("ansible.legacy.normal", class_only=True)
    lookup_loader.get("ansible.builtin.file")


def main() -> None:
    # A collection in one of Ansible's forks copies every page that it looks at.
    gc.set_threshold(200_000)
    from ansible.cli.playbook import PlaybookCLI

    class Prepared(PlaybookCLI):  # type: ignore[misc]
        def _play_prereqs(self) -> Any:
            """By now Ansible can load plugins."""
            found = super()._play_prereqs()
            load_before_forking()
            if os.environ["ANSIBLE_STRATEGY"].startswith("mitogen"):
                lighten_mitogen()
                lighten_templates()
            gc.freeze()
            return found

    sys.argv = sys.argv[1:]
    Prepared.cli_executor()


if __name__ == "__main__":
    main()
