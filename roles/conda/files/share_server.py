"""Serves a folder to holders of the cluster's certificate. Usage: ADDRESS PORT FOLDER CERTS"""

from __future__ import annotations

import shutil
import socket
import ssl
import sys
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

WAIT_SECONDS = 5


class Handler(SimpleHTTPRequestHandler):
    timeout = 120

    def send_head(self) -> Any:
        """A file that is not there yet is waited for, which costs less than being asked again."""
        path, deadline = Path(self.translate_path(self.path)), time.monotonic() + WAIT_SECONDS
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return super().send_head()

    def copyfile(self, source: Any, outputfile: Any) -> None:
        shutil.copyfileobj(source, outputfile, 1 << 20)

    def log_message(self, format: str, *args: Any) -> None:
        """Nodes poll until the build is done, which is not worth a log."""


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024


def main(address: str, port: str, folder: str, certificates: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(f"{certificates}/ca.pem")
    context.load_cert_chain(f"{certificates}/cert.pem", f"{certificates}/key.pem")
    Server.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = Server((address, int(port)), partial(Handler, directory=folder))
    # Each handshake happens in its own thread, so a stalled peer holds up no other.
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
