"""A private package index, a conda mirror and an HTTP proxy, which all want a password."""

import base64
import hashlib
import io
import select
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rattler import Channel

PASSWORD = "marker-s3cret"
BASIC = "Basic " + base64.b64encode(f"lab:{PASSWORD}".encode()).decode()


def wheel(name, version, source):
    stem = f"{name}-{version}"
    files = {
        f"{name}.py": source,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{stem}-py3-none-any.whl", content.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self, address):
        super().__init__((address, 0), Handler)
        self.wheels = {}
        self.faults = []  # what happens to the next downloads by nodes: "cut" or a status code
        self.requests = []
        self.down = False
        self.origin = f"{address}:{self.server_port}"
        self.url = f"http://lab:{PASSWORD}@{self.origin}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add(self, name, version, source=""):
        filename, content = wheel(name, version, source)
        self.wheels[filename] = content

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        registry = self.server
        path = self.path.removeprefix(f"http://{registry.origin}")  # as sent to a proxy
        registry.requests.append(path)
        name = path.strip("/").rpartition("/")[2]
        if registry.down:
            self.reply(503)
        elif self.headers["Authorization"] != BASIC:
            self.reply(401, **{"WWW-Authenticate": "Basic"})
        elif path.startswith("/conda/conda-forge/"):
            upstream = Channel("conda-forge").base_url + path.removeprefix("/conda/conda-forge/")
            self.reply(302, Location=upstream)
        elif links := [
            f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
            for file, content in registry.wheels.items()
            if path.startswith("/simple/") and file.startswith(f"{name}-")
        ]:
            self.reply(200, "".join(links).encode(), **{"Content-Type": "text/html"})
        elif content := registry.wheels.get(name):
            by_node = self.headers["User-Agent"] == "daskops"
            fault = registry.faults.pop(0) if registry.faults and by_node else 200
            self.reply(*((200, content[:50]) if fault == "cut" else (fault, content)))
        else:
            self.reply(404)

    do_HEAD = do_GET

    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != BASIC or self.server.down:
            return self.reply(407)
        self.server.requests.append("CONNECT")
        with socket.create_connection((self.path.rpartition(":")[0], 443), 30) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while ready := select.select(other, [], [], 30)[0]:
                if not (chunk := ready[0].recv(1 << 20)):
                    break
                other[ready[0]].sendall(chunk)
