"""The nodes' DNS server. It asks the host, and opens the firewall to the addresses it gives."""

import socket
from typing import Any

from dnslib import QTYPE, RCODE, RR, A
from dnslib.server import DNSLogger, DNSServer

from daskops.sandbox import network


class HostResolver:
    def resolve(self, request: Any, handler: object) -> Any:
        reply = request.reply()
        if request.q.qtype != QTYPE.A:
            return reply
        name = str(request.q.qname).rstrip(".")
        try:
            addresses = socket.gethostbyname_ex(name)[2]
        except OSError:
            reply.header.rcode = RCODE.NXDOMAIN
            return reply
        network.allow(addresses)
        reply.add_answer(*(RR(request.q.qname, rdata=A(each), ttl=60) for each in addresses))
        return reply


def start() -> int:
    """Serve on the bridge, in the background, and return the port."""
    quiet = DNSLogger("error")
    server = DNSServer(HostResolver(), address=str(network.GATEWAY), port=0, logger=quiet)
    server.start_thread()
    return int(server.server.server_address[1])
