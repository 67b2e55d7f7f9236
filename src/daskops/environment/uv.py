"""Running uv, with the spec's indexes and none of the user's own uv settings."""

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

from daskops.model.errors import InputError
from daskops.spec.layers import without_credentials
from daskops.spec.schema import Packages

SECONDS = 900


def index_variables(packages: Packages) -> dict[str, str]:
    """Indexes go in the environment, where other users cannot read their passwords."""
    variables = {
        "UV_INDEX_URL": packages.pypi_index or "",
        "UV_EXTRA_INDEX_URL": " ".join(packages.pypi_extra_indexes),
    }
    return {name: value for name, value in variables.items() if value}


def run(arguments: list[str], folder: Path, packages: Packages, failure: str) -> None:
    inherited = {k: v for k, v in os.environ.items() if k[:3] != "UV_" or k == "UV_CACHE_DIR"}
    options = ["--no-config", "--system-certs", "--no-python-downloads", "--color=never"]
    # A fixed date makes a wheel's bytes depend on its content alone.
    variables = inherited | index_variables(packages) | {"SOURCE_DATE_EPOCH": "1577836800"}
    try:
        done = subprocess.run(
            [find_uv_bin(), *arguments, *options],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{failure}: uv did not finish within {SECONDS} s.") from None
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if not line.startswith("warning:")]
        raise InputError(without_credentials(f"{failure}:\n" + "\n".join(lines[-30:])))
