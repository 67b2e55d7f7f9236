"""Getting checksummed files: from their URLs, or from the node that has already got them."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import ssl
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from ansible.module_utils.daskops_files import Failure

T = TypeVar("T")

ARGUMENT = {
    "type": "dict",
    "required": True,
    "options": {
        "prefix": {"type": "path", "required": True},
        "source": {"type": "str", "default": ""},
        "port": {"type": "int", "required": True},
        "certificates": {"type": "path", "required": True},
        "wait": {"type": "int", "required": True},
        "proxy": {"type": "str", "default": "", "no_log": True},
        "secret_urls": {"type": "list", "elements": "str", "default": [], "no_log": True},
    },
}
ATTEMPTS = 5
SILENCE_SECONDS = 120  # how long the source may go without answering at all
FINAL_STATUSES = (401, 403, 404, 407, 410)


class Broken(OSError):
    """A transfer that is worth another try."""


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


class Downloads:
    """Files are kept as `share/<sha256>/<name>`, which is also how a source serves them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.prefix = Path(settings["prefix"])
        self.share = self.prefix / "share"
        self._opener: urllib.request.OpenerDirector | None = None

    def has(self, package: Mapping[str, str]) -> bool:
        path = self.share / package["sha256"] / package["filename"]
        return path.exists() and sha256(path) == package["sha256"]

    def get(self, package: Mapping[str, str]) -> Path:
        if self.settings["source"]:
            return self.patiently(lambda: self.get_once(package))
        attempt = 0
        while True:
            try:
                return self.get_once(package)
            except Broken as error:
                attempt += 1
                if attempt == ATTEMPTS or getattr(error.__cause__, "code", None) in FINAL_STATUSES:
                    host = urlsplit(package["url"]).hostname
                    problem = f"cannot download {package['filename']} from {host}: {error}"
                    raise Failure(problem) from None
                time.sleep(attempt)

    def patiently(self, transfers: Callable[[], T]) -> T:
        """The source may still be starting or building, so absence is waited out."""
        heard = started = time.monotonic()
        while True:
            try:
                return transfers()
            except Broken as error:
                now = time.monotonic()
                heard = now if isinstance(error.__cause__, HTTPError) else heard
                if now - heard > SILENCE_SECONDS or now - started > self.settings["wait"]:
                    source = "{source}, port {port}".format(**self.settings)
                    raise Failure(f"cannot copy from {source}: {error}") from None
                time.sleep(0.2)

    def get_once(self, package: Mapping[str, str], query: str = "") -> Path:
        name = f"{package['sha256']}/{package['filename']}"
        path = self.share / name
        if self.has(package):
            return path
        if self.settings["source"]:
            request = self._at_source(name, query)
        elif package["url"]:
            request = self._request(package["url"])
        else:
            raise Failure(f"{package['filename']} was not sent from the user's machine")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, "partial")
            with draft.open("wb") as file:
                self._transfer(request, file, package["sha256"])
            draft.replace(path)
        return path

    def read_once(self, name: str) -> bytes:
        content = io.BytesIO()
        self._transfer(self._at_source(name), content, None)
        return content.getvalue()

    def post(self, name: str, query: str) -> None:
        request = self._at_source(name, query)
        request.method = "POST"
        self._transfer(request, io.BytesIO(), None)

    def _at_source(self, name: str, query: str = "") -> urllib.request.Request:
        source = self.settings["source"]
        host = f"[{source}]" if ":" in source else source
        url = f"https://{host}:{self.settings['port']}/{quote(name)}{query}"
        return urllib.request.Request(url)

    def _transfer(self, request: Any, file: IO[bytes], checksum: str | None) -> None:
        """Network faults are Broken, and are retried. A full disk is not."""
        digest = hashlib.sha256()
        with _on_network(self._open, request) as reply:
            while chunk := _on_network(reply.read, 1 << 20):
                digest.update(chunk)
                file.write(chunk)
        if checksum and digest.hexdigest() != checksum:
            raise Broken("the file arrived cut short or altered (wrong SHA-256)")

    def _open(self, request: urllib.request.Request) -> Any:
        self._opener = self._opener or urllib.request.build_opener(*self._handlers())
        return self._opener.open(request, timeout=30)

    def _handlers(self) -> list[urllib.request.BaseHandler]:
        if self.settings["source"]:
            folder = Path(self.settings["certificates"])
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False  # the cluster's own authority vouches for the peer
            context.load_verify_locations(folder / "ca.pem")
            context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
            proxies: dict[str, str] | None = {}
        else:
            context = ssl.create_default_context()
            proxy = self.settings["proxy"]
            proxies = {"http": proxy, "https": proxy} if proxy else None
        return [urllib.request.HTTPSHandler(context=context), urllib.request.ProxyHandler(proxies)]

    def _request(self, url: str) -> urllib.request.Request:
        """A request with the credentials that were given for this host, and for no other."""
        parts = urlsplit(url)
        request = urllib.request.Request(url, headers={"User-Agent": "daskops"})
        for secret in map(urlsplit, self.settings["secret_urls"]):
            if (secret.scheme, secret.netloc.rpartition("@")[2]) != (parts.scheme, parts.netloc):
                continue
            if token := re.match(r"(.*?)(/t/[\w-]+)", secret.path):
                parts = parts._replace(path=parts.path.replace(token[1], token[1] + token[2], 1))
            if secret.query and parts.path.startswith(secret.path):
                parts = parts._replace(query=secret.query)
            request.full_url = parts.geturl()
            if secret.username:
                pair = f"{unquote(secret.username)}:{unquote(secret.password or '')}"
                basic = base64.b64encode(pair.encode()).decode()
                request.add_unredirected_header("Authorization", f"Basic {basic}")
        return request


def _on_network(call: Callable[[Any], Any], argument: object) -> Any:
    try:
        return call(argument)
    except (OSError, HTTPException) as error:
        detail = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise Broken(str(detail)) from error
