"""Finding the right key in an agent that holds more than a server lets one try."""

import shutil
from collections.abc import Iterator

from daskops.ssh import keys
from daskops.ssh.login import Login
from daskops.state.store import write_privately

# sshd allows six tries. It also bars an address for failed logins, so keys are not tried singly.
AT_ONCE = 5
NO_KEY = (
    "it took none of the keys that ssh could offer. Check the user, and name the key, or its .pub "
    "file, with --key"
)


def narrowed(login: Login) -> Iterator[bool]:
    """Each step has `login` offer other keys. Where the caller stops, that choice is kept."""
    held, folder = keys.in_agent(), login.agent_keys
    first, *later = [held[n : n + AT_ONCE] for n in range(0, len(held), AT_ONCE)] or [[]]
    # With none, ssh offers the files of the user's configuration, which the agent crowded out.
    batches = [*later, []]
    if first and folder.exists():  # else they have just been refused
        batches.append(first)
    for batch in batches:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, key in enumerate(batch):
            write_privately(folder / f"{number}.pub", key + "\n")
        yield True
    shutil.rmtree(folder, ignore_errors=True)
