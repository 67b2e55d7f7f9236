"""Looking for secrets in what is there only while a command runs."""

import base64
import contextlib
import re
import threading
from pathlib import Path

CODED = re.compile(rb"echo ([A-Za-z0-9+/=]{16,}) \| base64")


class Watch:
    """Keeps every command line, nodes' included, and the files under some folders."""

    def __init__(self, *patterns):
        self.seen = {}  # what was seen, and where
        self._patterns, self._done = patterns, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._done.set()
        self._thread.join()

    def places(self, text):
        return sorted({place for content, place in self.seen.items() if text.encode() in content})

    def _run(self):
        while not self._done.wait(0.25):
            for folder, pattern in [(Path("/proc"), "[0-9]*/cmdline"), *self._patterns]:
                with contextlib.suppress(OSError):  # a folder went away
                    for path in folder.glob(pattern):
                        self._keep(path)

    def _keep(self, path):
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size < 1_000_000:
                content = path.read_bytes()
                if re.search(rb"grep.-rlF", content):  # a test that is looking too
                    return
                for each in [content, *map(base64.b64decode, CODED.findall(content))]:
                    self.seen.setdefault(each, f"{path}: {each[:100]}")
