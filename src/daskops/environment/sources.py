"""URLs of channels and indexes, and keeping their credentials out of what is stored."""

import os
import re
from collections.abc import Iterable

from daskops.model.errors import InputError
from daskops.spec.layers import without_credentials
from daskops.spec.schema import Packages


def expand(text: str, where: str) -> str:
    """Fill in ${NAME} from the environment, as pip does."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"{where} uses the variable {match[1]}, which is not set.")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def expanded(packages: Packages) -> Packages:
    def fill(value: object) -> object:
        if isinstance(value, list):
            return [fill(item) for item in value]
        return expand(value, "packages") if isinstance(value, str) else value

    return packages.model_copy(update={name: fill(value) for name, value in packages})


def secret_urls(texts: Iterable[str | None]) -> list[str]:
    """The URLs in these lines that carry a password or a token."""
    urls = (url for text in texts for url in re.findall(r"https?://\S+", text or ""))
    return [url for url in urls if without_credentials(url) != url]
