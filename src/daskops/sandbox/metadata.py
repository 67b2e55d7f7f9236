"""One instance's metadata service. It listens inside that instance's own network namespace."""

import ctypes
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

from daskops.sandbox import network

CLONE_NEWNET = 0x40000000
PREFIX = "/latest/meta-data/"


class Service(HTTPServer):
    def __init__(self, instance_id: str) -> None:
        self.answers = {"instance-id": instance_id}
        self.token = secrets.token_urlsafe()
        # A socket stays in the namespace of the thread that made it, and that thread ends here.
        with ThreadPoolExecutor(1) as inside:
            inside.submit(self._listen, instance_id).result()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # HTTPServer's would also look the address up

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def _listen(self, instance_id: str) -> None:
        with network.namespace(instance_id).open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter the node's network namespace")
        super().__init__((network.METADATA, 80), _Handler)


class _Handler(BaseHTTPRequestHandler):
    """IMDSv2: a PUT gives the token that every GET must carry."""

    server: Service
    timeout = 5

    def do_PUT(self) -> None:
        asked = self.path == "/latest/api/token"
        timed = "X-aws-ec2-metadata-token-ttl-seconds" in self.headers
        self._reply(*((200, self.server.token) if asked and timed else (400, "")))

    def do_GET(self) -> None:
        answer = self.server.answers.get(self.path.removeprefix(PREFIX))
        if self.headers["X-aws-ec2-metadata-token"] != self.server.token:
            self._reply(401, "")
        else:
            self._reply(404 if answer is None else 200, answer or "")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _reply(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
