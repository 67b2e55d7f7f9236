"""Loopback ports that lead to nodes' sshd. They count bytes, and can delay them."""

import asyncio
import contextlib
import threading
from functools import partial


class Relay:
    def __init__(self, addresses: list[str], round_trip: float) -> None:
        self._loop, self._delay = asyncio.new_event_loop(), round_trip / 2
        self.sent = dict.fromkeys(addresses, 0)
        self._servers = [
            self._loop.run_until_complete(
                asyncio.start_server(partial(self._serve, each), "127.0.0.1")
            )
            for each in addresses
        ]
        self.ports = [each.sockets[0].getsockname()[1] for each in self._servers]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(
        self, address: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.suppress(OSError):
            await asyncio.sleep(2 * self._delay)  # TCP's own handshake
            far_reader, far_writer = await asyncio.open_connection(address, 22)
            await asyncio.gather(
                self._pass(reader, far_writer, address), self._pass(far_reader, writer)
            )

    async def _pass(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, counted: str = ""
    ) -> None:
        try:
            while chunk := await reader.read(1 << 16):
                if counted:
                    self.sent[counted] += len(chunk)
                self._loop.call_later(self._delay, writer.write, chunk)
        finally:
            self._loop.call_later(self._delay, writer.close)
