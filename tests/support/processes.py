"""Looking at and ending processes, any of which may end by itself at any moment."""

import contextlib

import psutil


def command_lines(pid=None, recursive=True):
    """The children of a process, each with its arguments."""
    found = {}
    for child in psutil.Process(pid).children(recursive):
        with contextlib.suppress(psutil.NoSuchProcess):
            found[child] = child.cmdline()
    return found


def kill(processes):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
