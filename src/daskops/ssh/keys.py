"""What is wrong with an SSH key, which ssh would report only as a refused login."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from daskops.model.errors import InputError

SECONDS = 10


def check(path: Path) -> None:
    if _derive(path) is None and not _unlocked_elsewhere(path):
        if path.suffix == ".pub":
            raise InputError(f"{path} is a public key, and the SSH agent lacks its private half.")
        raise InputError(
            f"The SSH key {path} has a passphrase, and is not in the agent. "
            f"Run: ssh-add {shlex.quote(str(path))}"
        )


def public(path: Path) -> str:
    if derived := _derive(path):
        return derived
    check(path)
    for line in in_agent():
        if _fingerprint("-", line) == _fingerprint(path):
            return line
    if (beside := Path(f"{str(path).removesuffix('.pub')}.pub")).exists():
        return beside.read_text()
    raise InputError(f"The public half of {path} is needed. Save it as {beside}.")


def in_agent() -> list[str]:
    """The public halves of the agent's keys."""
    listed = _run("ssh-add", "-L")
    return [] if listed.returncode else listed.stdout.splitlines()


def _derive(path: Path) -> str | None:
    """The public key, or None for a key that only an agent can use."""
    if not path.is_file():
        raise InputError(f"The SSH key {path} does not exist.")
    if path.suffix == ".pub":
        return None
    if not os.access(path, os.R_OK):
        raise InputError(f"You may not read the SSH key {path}.")
    quoted = shlex.quote(str(path))
    if path.stat().st_mode & 0o077:
        raise InputError(f"ssh refuses a key that others can read. Run: chmod 600 {quoted}")
    derived = _run("ssh-keygen", "-y", "-P", "", "-f", path)
    if derived.returncode == 0:
        return derived.stdout
    if "incorrect passphrase" in derived.stderr:
        return None
    content = path.read_bytes()
    if content.startswith(b"PuTTY"):
        raise InputError(f"{path} is in PuTTY's format. Export it from PuTTYgen as an OpenSSH key.")
    if b"PRIVATE KEY" in content and (b"\r" in content or not content.endswith(b"\n")):
        raise InputError(
            f"ssh cannot read {path}: it has Windows line endings, or none after its last line."
        )
    raise InputError(f"{path} is not a private key that ssh can read: {derived.stderr.strip()}")


def _unlocked_elsewhere(path: Path) -> bool:
    if (fingerprint := _fingerprint(path)) and fingerprint in _run("ssh-add", "-l").stdout:
        return True
    # The user's own settings may name another agent, or macOS's keychain.
    settings = _run("ssh", "-G", "daskops.invalid").stdout
    return bool(re.search(r"^(identityagent (?!none)|usekeychain yes)", settings, re.M))


def _fingerprint(path: Path | str, stdin: str = "") -> str:
    found = re.search(r"SHA256:\S+", _run("ssh-keygen", "-lf", path, stdin=stdin).stdout)
    return found[0] if found else ""


def _run(*argv: str | Path, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            argv, input=stdin, capture_output=True, text=True, timeout=SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{argv[0]} did not answer within {SECONDS} s.") from None
