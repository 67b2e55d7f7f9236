"""Getting the packed environment from the source or another node, and passing it on."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ansible.module_utils.daskops_downloads import Broken
from ansible.module_utils.daskops_environment import parts_of
from ansible.module_utils.daskops_share import SPREAD, passing_on


class Archive:
    def __init__(self, downloads: Any, index: str, address: str) -> None:
        self.files: list[Path] = []  # the parts that have arrived
        self._downloads, self._index, self._address = downloads, index, address
        self._query = SPREAD

    def wait(self) -> None:
        """The source offers an environment only once it works there, so no node runs ahead."""
        self._downloads.patiently(self._read_index)

    def fetch(self, unpack: Callable[[Path, Path], object]) -> None:
        """`unpack` gets the program that unpacks and each part, while the next part comes."""
        unpacking: dict[str, Future[object]] = {}

        def transfer() -> None:
            index = self._read_index()  # on every try, since a repacked archive has new names
            unpacker = self._downloads.get_once(index["unpacker"])
            unpacker.chmod(0o755)
            for part in (each for each in parts_of(index) if each["sha256"] not in unpacking):
                self.files.append(file := self._get(part))
                relays.enter_context(self._passing_on(file))
                unpacking[part["sha256"]] = cores.submit(unpack, unpacker, file)

        with ExitStack() as relays, ThreadPoolExecutor(os.cpu_count()) as cores:
            self._downloads.patiently(transfer)
            for each in unpacking.values():
                each.result()

    def _read_index(self) -> Any:
        return json.loads(self._downloads.read_once(self._index))

    def _get(self, part: dict[str, str]) -> Any:
        try:
            return self._downloads.get_once(part, self._query)
        except Broken as error:
            if getattr(error.__cause__, "code", None) == HTTPStatus.SERVICE_UNAVAILABLE:
                raise
        self._query = ""  # another node may be to blame, so only the source will do
        return self._downloads.get_once(part)

    def _passing_on(self, file: Path) -> Any:
        share, certificates = self._downloads.share, self._downloads.settings["certificates"]
        offer = partial(self._downloads.post, str(file.relative_to(share)))
        return passing_on(self._address, share, certificates, lambda port: offer(f"?{port}"))
