"""The sandbox's network, and the guard that keeps its packets on this machine.

The guard has two halves. An `unreachable` route under the whole range stops connections to
nodes that do not exist from following the default route. A firewall lets a node out only to
web ports, and only at addresses that the sandbox's resolver has given for a host name.
"""

import json
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from daskops.model.errors import DaskopsError
from daskops.sandbox.system import NAME, RUN_DIR, run

RANGE = IPv4Network("198.18.0.0/15")  # set aside for test networks by RFC 2544
PRIVATE, PUBLIC = RANGE.subnets()
GATEWAY = PRIVATE[1]
LINK_LOCAL = IPv4Network("169.254.0.0/16")  # holds EC2's metadata address
METADATA = "169.254.169.254"

BRIDGE = "daskops0"
TABLE = "inet daskops"
NAMESPACES = Path("/run/netns")
FORWARDING = Path("/proc/sys/net/ipv4/ip_forward")
FORWARDING_BEFORE = RUN_DIR / "ip_forward"

FIREWALL = """
table {table} {{
  set looked_up {{ type ipv4_addr; }}
  chain forward {{
    type filter hook forward priority filter; policy {others};
    iifname {bridge} oifname {bridge} accept
    iifname {bridge} ip daddr @looked_up ip daddr != {link_local} tcp dport {{ 80, 443 }} accept
    iifname {bridge} reject with icmpx admin-prohibited
    oifname {bridge} ct state established,related accept
    oifname {bridge} drop
  }}
  chain resolver {{
    type nat hook prerouting priority dstnat;
    iifname {bridge} udp dport 53 dnat ip to {gateway}:{dns_port}
  }}
  chain outbound {{
    type nat hook postrouting priority srcnat;
    ip saddr {range} ip daddr != {range} masquerade
  }}
}}
"""


def create() -> None:
    """Claim the range and make the bridge. Nodes can reach nothing beyond it yet."""
    if taken := run("ip", "route", "show", "root", str(RANGE)).strip():
        raise DaskopsError(f"The sandbox needs {RANGE}, which this machine already routes: {taken}")
    _ip(
        f"route add unreachable {RANGE}",
        # A bridge with no address of its own takes one of its ports', and loses it with that port.
        f"link add {BRIDGE} address {_mac(GATEWAY)} type bridge",
        f"addr add {GATEWAY}/{PRIVATE.prefixlen} dev {BRIDGE}",
        f"link set {BRIDGE} up",
    )


def open_downloads(dns_port: int) -> None:
    """Let nodes download packages, through the firewall."""
    before = FORWARDING.read_text()
    FORWARDING_BEFORE.write_text(before)
    rules = FIREWALL.format(
        table=TABLE,
        bridge=BRIDGE,
        range=RANGE,
        gateway=GATEWAY,
        link_local=LINK_LOCAL,
        dns_port=dns_port,
        # Turning forwarding on must not make a router of a machine that was not one.
        others="accept" if int(before) else "drop",
    )
    run("nft", "-f", "-", stdin=rules)
    FORWARDING.write_text("1")


def allow(addresses: Iterable[str]) -> None:
    run("nft", f"add element {TABLE} looked_up {{ {', '.join(addresses)} }}")


def remove() -> None:
    """Undo everything above, whatever part of it exists."""
    if FORWARDING_BEFORE.exists():
        FORWARDING.write_text(FORWARDING_BEFORE.read_text())
        FORWARDING_BEFORE.unlink()
    for path in NAMESPACES.glob(f"{NAME}-*"):
        run("ip", "netns", "delete", path.name)
    run("nft", f"delete table {TABLE}", check=False)
    if Path("/sys/class/net", BRIDGE).exists():
        ports = json.loads(run("ip", "-json", "link", "show", "master", BRIDGE))
        for link in [*(port["ifname"] for port in ports if port), BRIDGE]:
            run("ip", "link", "delete", link, check=False)
    run("ip", "route", "delete", "unreachable", str(RANGE), check=False)


def namespace(instance_id: str) -> Path:
    return NAMESPACES / f"{NAME}-{instance_id}"


def attach(instance_id: str, private: str) -> None:
    """Make a node's network namespace, complete before anything runs in it."""
    name, link = namespace(instance_id).name, _link(instance_id)
    _ip(
        f"netns add {name}",
        # The MAC follows the address, so that a reused address meets no stale ARP entry.
        f"link add {link} type veth peer eth0 address {_mac(IPv4Address(private))} netns {name}",
        f"link set {link} master {BRIDGE} up",
    )
    _ip(
        "link set lo up",
        f"addr add {METADATA}/32 dev lo scope host",
        f"addr add {private}/{PRIVATE.prefixlen} dev eth0",
        "link set eth0 up",
        f"route add unreachable {LINK_LOCAL}",
        f"route add default via {GATEWAY}",
        netns=name,
    )


def publish(instance_id: str, private: str, public: str) -> None:
    """Give a node a public address. As on EC2, the node itself never sees it."""
    rules = f"""
        table ip public
        delete table ip public
        table ip public {{ chain nat {{
          type nat hook prerouting priority dstnat; ip daddr {public} dnat to {private};
        }}; }}
    """
    load_rules(instance_id, rules)
    _ip(f"route replace {public}/32 via {private}")


def withdraw(public: str) -> None:
    run("ip", "route", "delete", f"{public}/32", check=False)


def detach(instance_id: str) -> None:
    if namespace(instance_id).exists():
        run("ip", "link", "delete", _link(instance_id), check=False)
        run("ip", "netns", "delete", namespace(instance_id).name)


def load_rules(instance_id: str, rules: str, check: bool = True) -> None:
    inside = ("ip", "netns", "exec", namespace(instance_id).name)
    run(*inside, "nft", "-f", "-", stdin=rules, check=check)


def _link(instance_id: str) -> str:
    return f"dsk{instance_id[-12:]}"


def _mac(address: IPv4Address) -> str:
    return "02:da:" + address.packed.hex(":")


def _ip(*commands: str, netns: str | None = None) -> None:
    run("ip", *(["-netns", netns] if netns else []), "-batch", "-", stdin="\n".join(commands))
