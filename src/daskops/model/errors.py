"""The errors that daskops raises on purpose. Each message names its cause and the next step."""


class DaskopsError(Exception):
    """Something failed."""

    exit_code = 1


class InputError(DaskopsError):
    """The request cannot be carried out as given, and nothing was created."""

    exit_code = 2


class NoSuchCluster(DaskopsError):
    """No cluster of that name was found."""
