"""ansible-playbook, spared some work that gains it nothing. Run as a script."""

import copy
import functools
import gc
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

FIRST_TEMPLATE = "{{ [] | join is string }}"
QUIET_POLLS = 30
HEAPS = "MALLOC_ARENA_MAX"  # or glibc gives Mitogen's threads one each, and they stay full


def lighten_mitogen() -> None:
    import ansible
    import mitogen.minify
    from ansible_mitogen import affinity, module_finder

    builtin, scan = Path(ansible.__file__).with_name("module_utils"), module_finder.scan

    def scan_our_own(module_name: str, module_path: str, search_path: Sequence[str]) -> Any:
        """Ansible's libraries reach a node anyway, and would be compiled here for each module."""
        return scan(module_name, module_path, [p for p in search_path if Path(p) != builtin])

    module_finder.scan = scan_our_own
    module_finder.compile = functools.cache(compile)  # our modules share their libraries
    affinity.policy = affinity.Policy()  # or waves that overlap are all pinned to the same cores
    mitogen.minify.minimize_source = mitogen.core.to_text  # it takes longer than the bytes it saves


def lighten_templates() -> None:
    """The lookup copies every variable whole, only to add some beside them."""
    from ansible.plugins.loader import lookup_loader

    lookup = lookup_loader.get("ansible.builtin.template")
    vars(sys.modules[lookup.__module__])["deepcopy"] = copy.copy


def share_compiled_templates(folder: str) -> None:
    """Each fork would compile the roles' templates again. Their values are never kept."""
    from ansible._internal._templating._jinja_bits import AnsibleEnvironment
    from jinja2 import FileSystemBytecodeCache

    cache, compile_afresh = FileSystemBytecodeCache(folder), AnsibleEnvironment.compile

    def compile_once(self: Any, source: Any, *args: Any, **options: Any) -> Any:
        # What a backslash means depends on where the template stands.
        if args or options or self.overlayed or not isinstance(source, str) or "\\" in source:
            return compile_afresh(self, source, *args, **options)
        bucket = cache.get_bucket(self, source, None, source)
        if bucket.code is None:
            bucket.code = compile_afresh(self, source)
            cache.set_bucket(bucket)
        return bucket.code

    AnsibleEnvironment.compile = compile_once


def rest_while_all_hosts_work() -> None:
    """Until a result comes there is no task to hand out, yet each poll would work out every one."""
    from ansible import constants
    from ansible.plugins.strategy import StrategyBase

    process = StrategyBase._process_pending_results

    def wait_and_process(self: Any, iterator: Any, *args: Any, **options: Any) -> Any:
        for _ in range(QUIET_POLLS):  # bounded, so that Ansible can still end the play
            if self._results or self._pending_results < len(self._hosts_cache):
                break
            time.sleep(constants.DEFAULT_INTERNAL_POLL_INTERVAL)
        return process(self, iterator, *args, **options)

    StrategyBase._process_pending_results = wait_and_process


def load_before_forking() -> None:
    """Each task on each host runs in a new fork, which would load these again."""
    from ansible.module_utils.common.json import Direction, get_module_decoder
    from ansible.plugins.loader import action_loader, lookup_loader
    from ansible.template import Templar, trust_as_template

    Templar(variables={}).template(trust_as_template(FIRST_TEMPLATE))
    action_loader.get("ansible.legacy.normal", class_only=True)
    lookup_loader.get("ansible.builtin.file")
    get_module_decoder("legacy", Direction.MODULE_TO_CONTROLLER)


def main() -> None:
    del os.environ[HEAPS]  # a node on this machine would pass it on to Dask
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
                share_compiled_templates(os.environ["ANSIBLE_HOME"])
                rest_while_all_hosts_work()
            gc.freeze()
            return found

    sys.argv = sys.argv[1:]
    Prepared.cli_executor()


if __name__ == "__main__":
    main()
