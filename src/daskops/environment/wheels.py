"""Building the user's own projects into wheels."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit, urlunsplit

from daskops.environment import uv
from daskops.environment.wish import Project
from daskops.model.errors import InputError
from daskops.spec.layers import without_credentials
from daskops.spec.schema import Packages

NOT_SOURCE = re.compile(r"\..*|__pycache__|.*\.egg-info|node_modules")


def build(project: Project, python: str, packages: Packages, uploads: Path) -> Path:
    """The project's wheel, kept among the uploads."""
    if project.source.endswith(".whl"):
        return keep(Path(project.source), uploads)
    # Building needs the index and takes seconds, so unchanged source is not built again.
    built = None if project.remote else uploads / f"built-{_fingerprint(Path(project.source))}"
    if built and built.exists():
        return built.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source = _clone(project.source, folder / "source") if project.remote else project.source
        arguments = ["build", "--wheel", f"--python={python}", f"--out-dir={folder}", str(source)]
        uv.run(arguments, folder, packages, f"Cannot build a wheel of {project.source}")
        wheel = keep(next(folder.glob("*.whl")), uploads)
    if built:
        built.unlink(missing_ok=True)
        built.symlink_to(wheel.relative_to(uploads))
    return wheel


def keep(file: Path, uploads: Path) -> Path:
    """Copy a file to `uploads/<its SHA-256>/<its name>`."""
    with file.open("rb") as stream:
        kept = uploads / hashlib.file_digest(stream, "sha256").hexdigest() / file.name
    if not kept.exists():
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(shutil.copyfile(file, kept.with_name("partial"))).replace(kept)
    return kept


def _fingerprint(source: Path) -> str:
    """Changes when any file that could go into the wheel does."""
    files = [source] if source.is_file() else []
    for folder, folders, names in os.walk(source, followlinks=True):
        made = ("build", "dist") if Path(folder) == source else ()
        folders[:] = sorted(n for n in folders if n not in made and not NOT_SOURCE.fullmatch(n))
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
        files += [Path(folder, name) for name in sorted(names)]
    stats = [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in files if p.exists()]
    return hashlib.sha256(repr(stats).encode()).hexdigest()[:16]


def _clone(url: str, target: Path) -> Path:
    parts = urlsplit(url.removeprefix("git+"))
    path, _, revision = parts.path.partition("@")
    variables = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    if parts.username and parts.scheme.startswith("http"):  # other users can read git's arguments
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        number = int(variables.get("GIT_CONFIG_COUNT", 0))
        variables |= {
            "GIT_CONFIG_COUNT": str(number + 1),
            f"GIT_CONFIG_KEY_{number}": f"http.{parts.scheme}://{parts.netloc}/.extraHeader",
            f"GIT_CONFIG_VALUE_{number}": f"Authorization: Basic {base64.b64encode(pair).decode()}",
        }
    repository = urlunsplit(parts._replace(path=path, fragment=""))
    commands = [["clone", "--recurse-submodules", "--", repository, str(target)]]
    commands += [["-C", str(target), "checkout", revision, "--"]] if revision else []
    if not shutil.which("git"):
        raise InputError(without_credentials(f"{url} needs git on this machine."))
    try:
        for command in commands:
            subprocess.run(
                ["git", *command],
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=uv.SECONDS,
                start_new_session=True,  # so that its ssh has no terminal to ask on
                check=True,
            )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        failed = isinstance(error, subprocess.CalledProcessError)
        why = str(error.stderr).strip() if failed else f"git did not finish in {uv.SECONDS} s"
        raise InputError(without_credentials(f"Cannot fetch {url}: {why}")) from None
    return target / parse_qs(parts.fragment).get("subdirectory", [""])[0]
