"""The errors that daskops raises on purpose. Each message names its cause and the next step."""

import difflib
from collections.abc import Iterable


class DaskopsError(Exception):
    """Something failed."""

    exit_code = 1


class InputError(DaskopsError):
    """The request cannot be carried out as given, and nothing was created."""

    exit_code = 2


class NoSuchCluster(DaskopsError):
    """No cluster of that name was found."""


class Declined(DaskopsError):
    """The user was asked, and said no."""


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(given.lower(), sorted(valid), n=1, cutoff=0)
    return f"Did you mean {nearest[0]}?" if nearest else ""
