"""The source's server and the nodes' own downloading, over real TLS on loopback."""

import hashlib
import importlib
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import ansible.module_utils
import pytest
from support.cli import ROOT, eventually

from daskops.state import credentials

CONTENT = os.urandom(100_000)


@pytest.fixture
def roles(monkeypatch):
    folders = [*ansible.module_utils.__path__, *map(str, ROOT.glob("roles/*/module_utils"))]
    monkeypatch.setattr(ansible.module_utils, "__path__", folders)
    return lambda name: importlib.import_module(f"ansible.module_utils.daskops_{name}")


@pytest.fixture
def source(roles, monkeypatch):
    """It sends one archive at a time. Its index is of the older form, with one part."""
    share = roles("share")
    monkeypatch.setattr(share, "AT_ONCE", 1)
    monkeypatch.setattr(share.Source, "queue", share.Queue())
    for name, text in credentials.certificates().items():
        Path(name).write_text(text)
    index = {}
    for part, content in {"unpacker": b"program", "archive": CONTENT}.items():
        index[part] = {"filename": part, "sha256": hashlib.sha256(content).hexdigest()}
        (folder := Path("head", index[part]["sha256"])).mkdir(parents=True)
        (folder / part).write_bytes(content)
    Path("head/index").write_text(json.dumps(index))
    handler = partial(share.Source, directory="head")
    with share.ThreadedServer("127.0.0.1", 0, handler, ".") as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.queue, server.archive = share.Source.queue, f"/{index['archive']['sha256']}/archive"
        yield server
        server.shutdown()


@pytest.fixture
def fetch(roles, source):
    """Returns what a node of that name got. `unpack` is what it does with the file."""

    def fetch(name, unpack=lambda file: None):
        settings = {"source": "127.0.0.1", "port": source.server_address[1], "wait": 60}
        downloads = roles("downloads").Downloads(settings | {"prefix": name, "certificates": "."})
        archive = roles("archive").Archive(downloads, "index", "127.0.0.1")
        archive.fetch(lambda unpacker, file: unpack(file))
        return b"".join(map(Path.read_bytes, archive.files))

    return fetch


def waiting(source):
    return source.queue._waiting[source.archive]


def test_while_the_source_is_busy_nodes_get_the_archive_from_another(source, fetch):
    fetch("first")
    with source.queue.turn("busy"), ThreadPoolExecutor(3) as pool:
        others = [pool.submit(fetch, name) for name in "abc"]
        eventually(lambda: waiting(source) == 3)
        fetch("first", lambda file: wait(others, 30))
        assert [each.result(30) for each in others] == [CONTENT] * 3


@pytest.mark.parametrize("fault", ["gone", "damaged"])
def test_a_node_that_is_referred_to_a_bad_one_goes_back_to_the_source(roles, source, fetch, fault):
    (bad := Path(f"bad{source.archive}")).parent.mkdir(parents=True)
    bad.write_bytes(b"damaged")

    def offer(port):
        source.queue.offer(source.archive, f"127.0.0.1:{port}")

    with source.queue.turn("busy"), ThreadPoolExecutor(1) as pool:
        other = pool.submit(fetch, "other")
        eventually(lambda: waiting(source) == 1)
        handler = partial(roles("share").Files, directory="bad")
        with roles("share").Relay("127.0.0.1", 0, handler, ".") as relay:
            offer(9 if fault == "gone" else relay.server_address[1])
            if fault == "damaged":
                relay.handle_request()
        assert other.result(30) == CONTENT


def test_with_no_node_waiting_none_is_referred(source, fetch):
    fetch("first", lambda file: time.sleep(0.2))
    with source.queue.turn(source.archive) as sender:
        assert sender == ""
