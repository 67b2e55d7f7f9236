"""Getting the packed environment from the source or another node, and passing it on."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ansible.module_utils.daskops_downloads import Broken
from ansible.module_utils.daskops_share import SPREAD, passing_on


class Archive:
    def __init__(self, downloads: Any, index: str) -> None:
        self._downloads, self._index = downloads, index
        self._query = SPREAD

    def wait(self) -> Any:
        """The source offers an environment only once it works there, so no node runs ahead."""
        return self._downloads.patiently(self._read_index)

    def fetch(self) -> tuple[Path, Path]:
        """The program that unpacks it, and the archive."""
        files: tuple[Path, Path] = self._downloads.patiently(self._fetch_once)
        return files

    def passing_on(self, file: Path, address: str) -> AbstractContextManager[None]:
        downloads = self._downloads
        name = str(file.relative_to(downloads.share))
        serving: AbstractContextManager[None] = passing_on(
            address,
            downloads.share,
            downloads.settings["certificates"],
            lambda port: downloads.post(name, f"?{port}"),
        )
        return serving

    def _read_index(self) -> Any:
        return json.loads(self._downloads.read_once(self._index))

    def _fetch_once(self) -> tuple[Path, Path]:
        index = self._read_index()  # on every try, since a repacked archive has a new name
        unpacker = self._downloads.get_once(index["unpacker"])
        try:
            return unpacker, self._downloads.get_once(index["archive"], self._query)
        except Broken as error:
            if getattr(error.__cause__, "code", None) == HTTPStatus.SERVICE_UNAVAILABLE:
                raise
        self._query = ""  # another node may be to blame, so only the source will do
        return unpacker, self._downloads.get_once(index["archive"])
