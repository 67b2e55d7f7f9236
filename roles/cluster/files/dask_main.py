"""Dask's own command line, with one fault of Python's ssl module kept out.

A write to a peer that has gone leaves an entry in OpenSSL's error queue. Python does not clear
it, so the next read on any other connection of that thread fails (CPython issue 148594): one
client that vanishes can cost the scheduler a healthy worker. Tornado closes a stream as soon as
it fails, so that is where the queue is cleared. Worker processes import this file again.
"""

import _ssl
import ctypes

from tornado.iostream import SSLIOStream

clear_errors = ctypes.CDLL(getattr(_ssl, "__file__", None)).ERR_clear_error
close_fd = SSLIOStream.close_fd


def close_and_clear(self: SSLIOStream) -> None:
    clear_errors()
    close_fd(self)


SSLIOStream.close_fd = close_and_clear  # type: ignore[assignment]

if __name__ == "__main__":
    from dask.cli import run_cli

    run_cli()
