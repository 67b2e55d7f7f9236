"""Programs and files that never answer."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from daskops import InputError
from daskops.ec2 import account, credential_process

KEYS = json.dumps({"Version": 1, "AccessKeyId": "from-a-program", "SecretAccessKey": "it's"})


@pytest.fixture
def program(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    monkeypatch.setattr(credential_process, "SECONDS", 1)
    role = "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/lab\nsource_profile = default"
    return lambda line: Path("config").write_text(f"[default]\ncredential_process = {line}\n{role}")


@pytest.mark.parametrize(
    ("line", "profile", "message"),
    [
        ("sleep 600", "default", "sleep gave no credentials within 1 s"),
        ("sleep 600", "role", "sleep gave no credentials within 1 s"),
        ("absent", "default", "cannot run absent: No such file"),
        ("sh -c 'echo Sign in first >&2; exit 1'", "default", "Sign in first"),
    ],
)
def test_a_credential_process_that_fails_or_hangs_is_named(
    program, monkeypatch, line, profile, message
):
    program(line)
    monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(InputError, match=message):
        account.connect(None)


def test_a_credential_process_gets_its_arguments_as_written(program):
    Path("my keys").write_text(KEYS)
    program('cat "my keys"')
    assert credential_process.limited_session().get_credentials().secret_key == "it's"


def test_a_jobs_output_that_cannot_be_read_is_given_up_on():
    Path("jobs/1").mkdir(parents=True)
    os.mkfifo("jobs/1/output")
    show = "from daskops.agent import jobs; jobs.DISK_SECONDS = 1; jobs.show(1, False)"
    assert subprocess.run([sys.executable, "-c", show], timeout=60).returncode == -signal.SIGALRM
