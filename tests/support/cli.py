"""The installed command, run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from support.processes import has_ended

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"
BIN = Path(sys.executable).parent


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def summary(self):
        out = json.dumps(self.json) if self.out.startswith("{") else self.out
        return "\n".join([out, *(line for line in self.err.splitlines() if ": role " not in line)])

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return {row["name"]: row for row in self.json["nodes"]}

    def column(self, key):
        return [row[key] for row in self.json["nodes"]]

    @property
    def changed(self):
        return {name: row["changes"] for name, row in self.rows.items() if row["changes"]}


@dataclass
class Cli:
    folder: Path
    env: dict = field(default_factory=dict)
    program: Path = BIN / "daskops"

    @property
    def home(self):
        return Path(self.env.get("DASKOPS_HOME", self.folder / "state"))

    @property
    def variables(self):
        merged = os.environ | {"DASKOPS_HOME": str(self.home)} | self.env
        return {name: value for name, value in merged.items() if value is not None}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def __call__(self, *arguments, code=0):
        return self.run([self.program, *arguments], code)

    def python(self, source):
        return self.run([self.program.with_name("python"), "-c", source], 0)

    def run(self, argv, code=0):
        process = self._popen(argv)
        try:
            out, err = process.communicate()
        finally:
            process.kill()
        result = Result(process.returncode, out, err)
        assert code in (None, result.code), f"exit {result.code}:\n{result.summary}"
        assert not any(line.startswith("Traceback") for line in err.splitlines()), result.text
        return result

    def killed_at_each_step(self, *arguments):
        """Run a command until it gets through. Return that run, and the steps that it died at."""
        log = self.folder / "killed.log"
        log.write_text("")
        argv = [sys.executable, "-P", Path(__file__).with_name("killer.py"), log, *arguments]
        while (result := self.run(argv, None)).code == -signal.SIGKILL:
            pass
        assert result.code == 0, result.summary
        return result, log.read_text().splitlines()

    def start(self, *arguments):
        return self._popen([self.program, *arguments])

    def _popen(self, argv):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # Started in the background by a shell, the tests inherit an ignored Ctrl-C and pass it on.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        return subprocess.Popen(argv, cwd=self.folder, env=self.variables, text=True, **pipes)


def read_until(process, text):
    """Read a running command's progress up to the line that has `text`."""
    seen = ""
    for line in process.stderr:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"{text!r} never came:\n{seen}{process.stdout.read()}")


def interrupted(command, sign=signal.SIGINT):
    """Its last words. It and its children must end while what they wait on still hangs."""
    children = psutil.Process(command.pid).children(recursive=True)
    command.send_signal(sign)
    err = command.communicate(timeout=15)[1]
    time.sleep(0.5)
    assert [c for c in children if not has_ended(c)] == []
    assert command.returncode == 130 and err.count("Interrupted") == 1 and "Traceback" not in err
    return err


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    pause = 0.2
    while not (value := condition()):
        assert time.monotonic() < deadline, "still not so after the time allowed"
        time.sleep(pause := min(pause * 1.2, 1))
    return value
