"""Holds a cluster's turn on its head, for as long as the command that asked keeps writing.

The lock is an abstract socket: it leaves no file, and ends with this process.
"""

import os
import select
import socket
import sys
import time

SILENCE_SECONDS = 90  # a laptop that sleeps does not close its connections


def hold(name: str) -> None:
    claim, state, heard = socket.socket(socket.AF_UNIX), "", time.monotonic()
    while time.monotonic() - heard < SILENCE_SECONDS:
        if state != "ours":
            try:
                claim.bind(f"\0daskops-{name}")
                now = "ours"
            except OSError:
                now = "taken"
            if now != state:
                print(f"daskops-turn-{now}", flush=True)
            state = now
        if select.select([0], [], [], 5 if state == "ours" else 0.2)[0]:
            if not os.read(0, 100):
                return
            heard = time.monotonic()


if __name__ == "__main__":
    hold(sys.argv[1])
