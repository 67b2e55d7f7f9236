"""A deadline for the programs that AWS profiles name as `credential_process`. botocore has none."""

import shlex
import sys

import botocore.session

SECONDS = 300  # such a program may wait for a sign-in
LIMITED = """\
import subprocess, sys
seconds, *argv = sys.argv[1:]
try:
    done = subprocess.run(argv, capture_output=True, timeout=int(seconds))
except subprocess.TimeoutExpired:
    sys.exit(f"{argv[0]} gave no credentials within {seconds} s")
except OSError as error:
    sys.exit(f"cannot run {argv[0]}: {error.strerror}")
sys.stdout.buffer.write(done.stdout)
sys.stderr.buffer.write(done.stderr)
sys.exit(done.returncode)
"""


def limited_session() -> botocore.session.Session:
    """The limit also holds for a source profile's program, and when credentials are renewed."""
    session = botocore.session.Session()
    wrapper = shlex.join([sys.executable, "-ISc", LIMITED, str(SECONDS)])
    for profile in session.full_config["profiles"].values():
        if command := profile.get("credential_process"):
            profile["credential_process"] = f"{wrapper} {command}"
    return session
