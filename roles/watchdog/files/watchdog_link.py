"""How workers' watchdogs report to the head's: a line each way, over the cluster's mutual TLS."""

from __future__ import annotations

import contextlib
import json
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

SECONDS = 5
MAX_LINE = 10_000


def context(certificates: Path, server: bool) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    made.check_hostname = False  # the cluster's own authority vouches for the peer
    made.verify_mode = ssl.CERT_REQUIRED
    made.load_verify_locations(certificates / "ca.pem")
    made.load_cert_chain(certificates / "cert.pem", certificates / "key.pem")
    return made


def ask(address: tuple[str, int], certificates: Path, message: object) -> Any:
    """The head's answer, or None if there is none."""
    with contextlib.suppress(OSError, ValueError):
        plain = socket.create_connection(address, SECONDS)
        with plain, context(certificates, server=False).wrap_socket(plain) as head:
            head.sendall(json.dumps(message).encode() + b"\n")
            return json.loads(head.makefile("rb").readline(MAX_LINE))
    return None


def listening(address: tuple[str, int]) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(address, SECONDS):
        return True
    return False


def serve(address: tuple[str, int], certificates: Path, answer: Callable[[Any], object]) -> None:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.settimeout(SECONDS)
            with contextlib.suppress(OSError, ValueError):
                tls = context(certificates, server=True)
                with tls.wrap_socket(self.request, server_side=True) as worker:
                    message = json.loads(worker.makefile("rb").readline(MAX_LINE))
                    worker.sendall(json.dumps(answer(message)).encode() + b"\n")

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        request_queue_size = 1024

    threading.Thread(target=Server(address, Handler).serve_forever, daemon=True).start()
