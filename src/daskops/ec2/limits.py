"""What the account lets this caller do: permissions, and vCPU quotas."""

import re
from typing import Any

from daskops.ec2 import tags
from daskops.ec2.account import DENIED, OPTIONAL, Account, AwsError, plain_errors

# Each quota's instance families, and its codes in Service Quotas: on demand, and spot.
QUOTAS = {
    "G and VT": (r"g|gr|vt", "L-DB2E81BA", "L-3819A6DF"),
    "P": (r"p", "L-417A185B", "L-7212CCBC"),
    "X": (r"x", "L-7295265B", "L-E3A00192"),
    "Standard": (r"[acdhimrtz]|im|is", "L-1216C47A", "L-34B43A08"),
}
LOOKS = (
    "images",
    "instance_types",
    "instances",
    "key_pairs",
    "security_groups",
    "subnets",
    "volumes",
)
Quota = tuple[str, bool]  # a name above, and whether for spot


def quota_of(instance_type: str, spot: bool) -> Quota | None:
    family = re.split(r"[^a-z]", instance_type)[0]
    names = (name for name, (pattern, *_) in QUOTAS.items() if re.fullmatch(pattern, family))
    return next(((name, spot) for name in names), None)


def allowed_vcpus(account: Account, quota: Quota) -> int | None:
    code = QUOTAS[quota[0]][2 if quota[1] else 1]
    try:
        with plain_errors():
            client = account.client("service-quotas", OPTIONAL)
            return int(
                client.get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"]
            )
    except AwsError:
        return None


def denied_looks(account: Account) -> list[str]:
    return _denied(account, {f"describe_{kind}": {} for kind in LOOKS})


def denied_creations(
    account: Account,
    launch: dict[str, Any],
    values: dict[str, str],
    vpc: str | None,
    public_key: str | None,
) -> list[str]:
    """Try, as dry runs, the calls that make a cluster. Those that change one need it to exist.

    With no `vpc` it needs no security group, and with no `public_key` no key pair.
    """
    name, calls = "daskops-doctor", {"run_instances": launch}
    if vpc:
        calls["create_security_group"] = {
            "GroupName": name,
            "Description": name,
            "VpcId": vpc,
            "TagSpecifications": tags.at_creation(values, "security-group"),
        }
    if public_key:
        calls["import_key_pair"] = {
            "KeyName": name,
            "PublicKeyMaterial": public_key.encode(),
            "TagSpecifications": tags.at_creation(values, "key-pair"),
        }
    return _denied(account, calls)


def _denied(account: Account, calls: dict[str, Any]) -> list[str]:
    denied = []
    for method, parameters in calls.items():
        try:
            with plain_errors():
                getattr(account.ec2, method)(DryRun=True, **parameters)
        except AwsError as error:
            if error.code in DENIED:
                denied.append(f"ec2:{account.ec2.meta.method_to_api_mapping[method]}")
            elif error.code != "DryRunOperation":
                raise
    return denied
