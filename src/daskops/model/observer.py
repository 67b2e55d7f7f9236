"""How long operations talk to whoever started them."""

from collections.abc import Sequence

from daskops.model.errors import InputError
from daskops.model.node import Node


class Observer:
    """Silent, and consents to nothing. Methods may be called from any thread."""

    def say(self, message: str) -> None:
        """Something the user should know."""

    def step(self, node: str, doing: str) -> None:
        """What one node is doing now."""

    def track(self, cluster: str, nodes: Sequence[Node], in_doubt: int = 0) -> None:
        """The cluster's machines, each time they change, so that a failure can account for them.

        `in_doubt` more were asked for in a launch whose reply has not been seen.
        """

    def launched(self, nodes: Sequence[Node]) -> None:
        """Machines that this command has just launched."""

    def started(self, nodes: Sequence[Node]) -> None:
        """Stopped machines that this command has just started."""

    def confirm(self, question: str) -> None:
        """Return if the user agrees, and raise if not."""
        raise InputError(question)
