"""Dask's own command line, with two faults kept out.

A write to a peer that has gone leaves an entry in OpenSSL's error queue. Python does not clear
it, so the next read on any other connection of that thread fails (CPython issue 148594): one
client that vanishes can cost the scheduler a healthy worker. Tornado closes a stream as soon as
it fails, so that is where the queue is cleared. Worker processes import this file again.

Dask doubles its pause after each refused connection, and has no setting for that. A worker that
has waited ten seconds for its scheduler would often sleep through ten more.
"""

import _ssl
import ctypes
import random
import time

from tornado.iostream import SSLIOStream

LONGEST_PAUSE_SECONDS = 1
# Only while it starts. Dask's doubling overflows after a thousand tries.
JOINED_BY = time.monotonic() + 120

clear_errors = ctypes.CDLL(getattr(_ssl, "__file__", None)).ERR_clear_error
close_fd = SSLIOStream.close_fd


def close_and_clear(self: SSLIOStream) -> None:
    clear_errors()
    close_fd(self)


class ShortPauses(random.Random):
    def uniform(self, a: float, b: float) -> float:
        joining = time.monotonic() < JOINED_BY
        return super().uniform(a, min(b, LONGEST_PAUSE_SECONDS) if joining else b)


SSLIOStream.close_fd = close_and_clear  # type: ignore[assignment]

if __name__ == "__main__":
    from dask.cli import run_cli
    from distributed.comm import core

    vars(core)["random"] = ShortPauses()
    run_cli()
