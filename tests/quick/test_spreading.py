"""The source's server and the nodes' own downloading, over real TLS on loopback."""

import hashlib
import importlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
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
    """It sends one archive at a time."""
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
def node(roles, source):
    def make(name):
        settings = {"source": "127.0.0.1", "port": source.server_address[1], "wait": 60}
        downloads = roles("downloads").Downloads(settings | {"prefix": name, "certificates": "."})
        return roles("archive").Archive(downloads, "index")

    return make


def waiting(source):
    return source.queue._waiting[source.archive]


def test_while_the_source_is_busy_nodes_get_the_archive_from_another(source, node):
    first = node("first")
    _, file = first.fetch()
    with source.queue.turn("busy"), ThreadPoolExecutor(3) as pool:
        others = [pool.submit(node(name).fetch) for name in "abc"]
        eventually(lambda: waiting(source) == 3)
        with first.passing_on(file, "127.0.0.1"):
            assert [each.result(30)[1].read_bytes() for each in others] == [CONTENT] * 3


@pytest.mark.parametrize("fault", ["gone", "damaged"])
def test_a_node_that_is_referred_to_a_bad_one_goes_back_to_the_source(source, node, fault):
    first = node("first")
    _, file = first.fetch()
    file.write_bytes(b"damaged")
    with source.queue.turn("busy"), ThreadPoolExecutor(1) as pool:
        other = pool.submit(node("other").fetch)
        eventually(lambda: waiting(source) == 1)
        if fault == "gone":
            source.queue.offer(source.archive, "127.0.0.1:9")
        with first.passing_on(file, "127.0.0.1"):
            assert other.result(30)[1].read_bytes() == CONTENT


def test_with_no_node_waiting_none_is_referred(source, node):
    first = node("first")
    with first.passing_on(first.fetch()[1], "127.0.0.1"):
        pass
    with source.queue.turn(source.archive) as sender:
        assert sender == ""
