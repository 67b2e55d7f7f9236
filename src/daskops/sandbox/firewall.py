"""Security groups, as packet filters in each node's network namespace."""

from collections import defaultdict
from typing import Any

from daskops.sandbox import network
from daskops.sandbox.machine import machines_of

CHANGED_BY = (
    "AuthorizeSecurityGroupIngress",
    "ModifyInstanceAttribute",
    "ModifyNetworkInterfaceAttribute",
    "RevokeSecurityGroupIngress",
    "RunInstances",
    "TerminateInstances",
)
PROTOCOLS = {"6": "tcp", "17": "udp", "1": "icmp"}


def update(account: str) -> None:
    nodes = [m for m in machines_of(account).values() if m.instance.state != "shutting-down"]
    groups = {group.id: group for each in nodes for group in each.instance.nics[0].group_set}
    members = defaultdict(list)
    for each in nodes:
        for group in each.instance.nics[0].group_set:
            members[group.id].append(each.container.private_address)
    rules = {name: _rules(group, members) for name, group in groups.items()}
    for each in nodes:
        each.admit([rule for group in each.instance.nics[0].group_set for rule in rules[group.id]])


def _rules(group: Any, members: dict[str, list[str]]) -> list[str]:
    found = []
    if group.name == "default":  # so that an instance launched with no group can be logged in to
        found = [f"ip saddr {network.GATEWAY} tcp dport 22", _from(members[group.id])]
    for rule in group.ingress_rules:
        protocol = PROTOCOLS.get(str(rule.ip_protocol), str(rule.ip_protocol))
        what = "" if protocol == "-1" else f"meta l4proto {protocol}"
        if protocol in ("tcp", "udp"):
            what += f" th dport {int(rule.from_port)}-{int(rule.to_port)}"
        if cidr := (rule.ip_range or {}).get("CidrIp"):
            found.append(f"ip saddr {cidr} {what}")
        elif addresses := members.get((rule.source_group or {}).get("GroupId", "")):
            found.append(f"{_from(addresses)} {what}")
    return found


def _from(addresses: list[str]) -> str:
    """As on EC2, what comes to the public address does not count as a member's."""
    return f"ip saddr {{ {', '.join(addresses)} }} ct status & dnat == 0"
