"""daskops installed away from its checkout, in an environment that is not on PATH."""

import os
import shutil
import subprocess
import sys

import pytest
from support.cli import BIN, ROOT, Cli


def run(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow  # test_local.py runs from a wheel too
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_up_works(source, cloud, tmp_path):
    copy, venv, work = tmp_path / "copy", tmp_path / "venv", tmp_path / "work"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache"))
    if source == "wheel":
        run(BIN / "uv", "build", "--system-certs", "--out-dir", tmp_path / "dist", copy)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *command, cwd=copy)
        wanted = f"daskops @ git+{copy.as_uri()}"
    run(BIN / "uv", "venv", "--python", sys.executable, venv)
    run(BIN / "uv", "pip", "install", "--system-certs", "--python", venv, wanted)
    shutil.rmtree(copy)
    work.mkdir()
    cli = Cli(work, cloud.variables | {"PATH": os.defpath}, venv / "bin" / "daskops")

    # The client has uv, which is also a tool of the build.
    flags = ["--workers", "1", "--environment", "client", "--no-notebook", "--json"]
    assert cli("up", "--name", source, *flags).column("workers") == [0, 1]
    assert (
        cli.python("import daskops; print(daskops.connect().submit(abs, -3).result())").out == "3\n"
    )
    cli("destroy", "-y")
