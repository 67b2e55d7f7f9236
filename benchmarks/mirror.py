"""A package mirror on the sandbox's bridge. It fetches each file once, and keeps it."""

import hashlib
import re
import shutil
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from pip._internal.models.index import PyPI
from rattler import Channel, ChannelConfig

from daskops.sandbox import network

KEPT = Path(tempfile.gettempdir(), "daskops-benchmark-mirror")
PORT = 18080  # always the same, so that the solvers' own caches hold from run to run
ORIGIN = f"http://{network.GATEWAY}:{PORT}"
CHANNELS = Channel("conda-forge", ChannelConfig()).base_url.removesuffix("conda-forge/")
HOSTS = {urlsplit(CHANNELS).netloc, PyPI.netloc, PyPI.file_storage_domain}


def mirrored(url: str) -> str:
    return url.replace("https://", f"{ORIGIN}/")


CONDA, PYPI = mirrored(CHANNELS).rstrip("/"), mirrored(PyPI.simple_url)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        host = self.path.split("/")[1]
        if host not in HOSTS or (file := self._fetched()) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(file.stat().st_size))
        self.send_header(
            "Content-Type", "text/html" if self.path.endswith("/") else "binary/octet-stream"
        )
        self.send_header("Cache-Control", "max-age=600")
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as content:
                self.connection.sendfile(content)

    do_HEAD = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _fetched(self) -> Path | None:
        file = KEPT / hashlib.sha256(self.path.encode()).hexdigest()
        if not file.exists():
            draft = file.with_suffix(f".{threading.get_ident()}")
            request = urllib.request.Request(f"https:/{self.path}", headers={"Accept": "text/html"})
            try:
                with (
                    urllib.request.urlopen(request, timeout=120) as reply,
                    draft.open("wb") as kept,
                ):
                    shutil.copyfileobj(reply, kept)
            except urllib.error.HTTPError:
                draft.write_bytes(b"")
            if self.path.endswith("/"):
                page = draft.read_text()
                page = re.sub(r'href="/', f'href="/{self.path.split("/")[1]}/', page)
                draft.write_text(mirrored(page))
            draft.replace(file)
        return file if file.stat().st_size else None


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *arguments: object) -> None:
        pass  # a client that has read enough hangs up


def start() -> None:
    KEPT.mkdir(exist_ok=True)
    server = Server((str(network.GATEWAY), PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
