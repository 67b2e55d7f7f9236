"""Packet filters inside one node's network namespace."""

from daskops.sandbox import network

FAULTS = ("ssh", "partition_in", "partition_out", "cuts")
CUT_BYTES = 1_000_000


def admit(instance_id: str, rules: list[str]) -> None:
    always = ["iifname lo", "ct state established,related"]
    _set(instance_id, "groups", "input", *(f"{each} accept" for each in always + rules), "drop")


def block_ssh(instance_id: str, silent: bool = False) -> None:
    """Refuse connections to a node's sshd, or with `silent` let them time out."""
    _set(
        instance_id, "ssh", "input", f"tcp dport 22 {'drop' if silent else 'reject with tcp reset'}"
    )


def partition(instance_id: str) -> None:
    """Cut a node off from the other nodes, and not from this machine."""
    for name, hook, end in (
        ("partition_in", "input", "saddr"),
        ("partition_out", "output", "daddr"),
    ):
        others = f"ip {end} {network.RANGE} ip {end} != {network.GATEWAY}"
        _set(instance_id, name, hook, f"{others} fib {end} type != local drop")


def cut_downloads(instance_id: str, count: int) -> None:
    large = f"ct direction original ct reply bytes > {CUT_BYTES} tcp flags & rst == 0"
    counted = f"numgen inc mod 1000000000 < {count} counter"
    _set(instance_id, "cuts", "output", f"{large} {counted} reject with tcp reset")


def lift(instance_id: str, *names: str) -> None:
    network.load_rules(instance_id, "".join(map(_emptied, names)), check=False)


def _set(instance_id: str, name: str, hook: str, *rules: str) -> None:
    chain = "; ".join([f"type filter hook {hook} priority filter", *rules])
    network.load_rules(
        instance_id, f"{_emptied(name)}table ip {name} {{ chain c {{ {chain}; }}; }}"
    )


def _emptied(name: str) -> str:
    return f"table ip {name}\ndelete table ip {name}\n"
