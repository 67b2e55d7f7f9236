"""The nodes' DNS server. It asks the host, and opens the firewall to the addresses it gives."""

import functools
import socket
import threading
import time
from typing import Any

from dnslib import QTYPE, RCODE, RR, A
from dnslib.server import DNSLogger, DNSServer

from daskops.sandbox import network

TTL = 60
_one_at_a_time = threading.Lock()


@functools.lru_cache(maxsize=256)
def _look_up(name: str, period: int) -> list[str]:
    """Kept for one period, since many nodes ask for the same few names in a burst."""
    addresses = socket.gethostbyname_ex(name)[2]
    network.allow(addresses)
    return addresses


class HostResolver:
    def resolve(self, request: Any, handler: object) -> Any:
        reply = request.reply()
        if request.q.qtype != QTYPE.A:
            return reply
        name = str(request.q.qname).rstrip(".")
        try:
            with _one_at_a_time:
                addresses = _look_up(name, int(time.monotonic() // TTL))
        except OSError:
            reply.header.rcode = RCODE.NXDOMAIN
            return reply
        reply.add_answer(*(RR(request.q.qname, rdata=A(each), ttl=TTL) for each in addresses))
        return reply


def start() -> int:
    """Serve on the bridge, in the background, and return the port."""
    quiet = DNSLogger("error")
    server = DNSServer(HostResolver(), address=str(network.GATEWAY), port=0, logger=quiet)
    server.start_thread()
    return int(server.server.server_address[1])
