"""Serves a folder to holders of the cluster's certificate. Usage: ADDRESS PORT FOLDER CERTS

One node cannot send a packed environment to a thousand. So it sends a few at a time, and refers
the nodes that are waiting to those that have just got it.
"""

from __future__ import annotations

import contextlib
import shutil
import socket
import ssl
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, ClassVar

WAIT_SECONDS = 5
FINISH_SECONDS = 60  # for a relay's last transfer
AT_ONCE = 8
SPREAD = "?spread"  # from a node that agrees to wait for its turn, or to be referred


class Queue:
    """The nodes that want an archive, and those that offer to pass it on."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sending = 0
        self._waiting: Counter[str] = Counter()
        self._offers: dict[str, list[str]] = defaultdict(list)

    @contextlib.contextmanager
    def turn(self, path: str) -> Iterator[str | None]:
        """Gives the node to ask, or "" for this one, or None if there is none yet."""
        with self._changed:
            offers = self._offers[path]
            self._waiting[path] += 1
            ready = self._changed.wait_for(lambda: offers or self._sending < AT_ONCE, WAIT_SECONDS)
            self._waiting[path] -= 1
            sender = offers.pop() if offers else "" if ready else None
            self._sending += sender == ""
        try:
            yield sender
        finally:
            with self._changed:
                self._sending -= sender == ""
                self._changed.notify_all()

    def offer(self, path: str, sender: str) -> bool:
        """Whether a node will take it up."""
        with self._changed:
            if wanted := self._waiting[path] > len(self._offers[path]):
                self._offers[path].append(sender)
                self._changed.notify_all()
            return wanted


class Files(SimpleHTTPRequestHandler):
    timeout: ClassVar[float] = 15  # a node that stalls must not keep a relay from its own work

    def copyfile(self, source: Any, outputfile: Any) -> None:
        shutil.copyfileobj(source, outputfile, 1 << 20)

    def log_message(self, format: str, *args: Any) -> None:
        """Nodes poll until the build is done, which is not worth a log."""


class Source(Files):
    timeout = 120
    queue = Queue()

    def do_GET(self) -> None:
        """A file that is not there yet is waited for, which costs less than being asked again."""
        file, deadline = Path(self.translate_path(self.path)), time.monotonic() + WAIT_SECONDS
        while not file.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        if (path := self.path.removesuffix(SPREAD)) == self.path:
            return super().do_GET()
        with self.queue.turn(path) as sender:
            if sender is None:
                self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            elif sender:
                self.send_response(HTTPStatus.TEMPORARY_REDIRECT)
                self.send_header("Location", f"https://{sender}{path}")
                self.end_headers()
            else:
                super().do_GET()

    def do_POST(self) -> None:
        """A node offers to pass a file on once, from the port that its request names."""
        address, (path, _, port) = self.client_address[0], self.path.partition("?")
        host = f"[{address}]" if ":" in address else address
        wanted = self.queue.offer(path, f"{host}:{int(port)}")
        self.send_response(HTTPStatus.OK if wanted else HTTPStatus.CONFLICT)
        self.end_headers()


class Server(TCPServer):
    allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, address: str, port: int, handler: Any, certificates: str) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(f"{certificates}/ca.pem")
        context.load_cert_chain(f"{certificates}/cert.pem", f"{certificates}/key.pem")
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), handler)
        # Each handshake happens in its handler, so a stalled peer holds up no other thread.
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )


class ThreadedServer(ThreadingMixIn, Server):
    daemon_threads = True


class Relay(Server):
    timeout = WAIT_SECONDS

    def handle_timeout(self) -> None:
        raise TimeoutError  # the others cannot reach this node, so it makes no more offers

    def handle_error(self, *arguments: object) -> None:
        """The node that was asking goes back to the source."""


@contextlib.contextmanager
def passing_on(
    address: str, folder: Path, certificates: str, offer: Callable[[int], object]
) -> Iterator[None]:
    """Meanwhile, serve one waiting node after another. `offer` raises OSError if there is none."""
    done = threading.Event()

    def serve() -> None:
        handler = partial(Files, directory=str(folder))
        with contextlib.suppress(OSError), Relay(address, 0, handler, certificates) as relay:
            while not done.is_set():
                offer(relay.server_address[1])
                relay.handle_request()

    serving = threading.Thread(target=serve, daemon=True)
    serving.start()
    try:
        yield
    finally:
        done.set()
        serving.join(FINISH_SECONDS)


def main(address: str, port: str, folder: str, certificates: str) -> None:
    handler = partial(Source, directory=folder)
    ThreadedServer(address, int(port), handler, certificates).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
