"""Where the sandbox keeps its files, and how it runs the host's tools."""

import subprocess
from pathlib import Path

from daskops.model.errors import DaskopsError

# One sandbox per machine, since it owns an address range. /run is emptied when the machine
# boots, as are the routes and namespaces that these files describe.
RUN_DIR = Path("/run/daskops-sandbox")
NAME = "daskops-sandbox"


def run(*argv: str | Path, stdin: str = "", check: bool = True) -> str:
    """Run a tool and return what it printed."""
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, check=False)
    if check and done.returncode:
        raise DaskopsError(f"{argv[0]} {argv[1]} failed: {done.stderr.strip()[-2000:]}")
    return done.stdout
