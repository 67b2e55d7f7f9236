"""The kinds of value that keys of cluster.yaml take."""

import re
from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from daskops.spec import durations

# Options of `dask worker` that daskops sets, and on which security or the health check rests.
RESERVED_OPTIONS = re.compile(
    r"tls-.*|name|host|protocol|nworkers|nthreads|(no-)?dashboard.*|scheduler-file"
    r"|(listen|contact)-address|interface"
)


def _text(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} must be {wanted}")
        return value

    return AfterValidator(check)


def _cidr(value: str) -> str:
    return str(IPv4Network(value, strict=False))


def _option(name: str) -> str:
    name = name.lstrip("-").replace("_", "-")
    if RESERVED_OPTIONS.fullmatch(name):
        raise ValueError("daskops sets this option itself (see nprocs and nthreads)")
    return name


# Names go into EC2 filters, where `*` and `?` are wildcards, and into folder names.
Name = Annotated[
    str, _text(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", "up to 63 letters, digits, `-`, `_` or `.`")
]
GroupName = Annotated[str, _text(r"[A-Za-z0-9][\w-]{0,31}", "up to 32 letters, digits, - or _")]
Region = Annotated[str, _text(r"[a-z]+(-[a-z]+)+-\d+", "a region, such as us-east-1")]
InstanceType = Annotated[
    str, _text(r"[a-z0-9-]+\.[a-z0-9-]+", "an instance type, such as m7i.large")
]
InstanceTypes = Annotated[
    list[InstanceType],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1, max_length=20),
    PlainSerializer(", ".join),
]
Duration = Annotated[
    int | None,
    BeforeValidator(durations.parse),
    PlainSerializer(lambda seconds: durations.spoken(seconds) if seconds else "never"),
]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Resource = Annotated[str, _text(r"[\w.-]+", "letters, digits, `-`, `_` or `.`")]
Address = Annotated[str, _text(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]*", "a host name or an address")]
User = Annotated[str, _text(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*", "a user name")]
Variable = Annotated[str, _text(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name")]
VariableValue = Annotated[str, _text(r"[^\0]*", "text without NUL")]
# conda packages break under a path with spaces, and supervisor reads `%` as a template.
Prefix = Annotated[
    str, _text(r"~?(/[A-Za-z0-9_-][\w.-]*|/\.[\w-][\w.-]*)+", "an absolute path without spaces")
]
TagKey = Annotated[
    str, _text(r"(?i)(?!aws:|daskops:).{1,127}", "1 to 127 characters, not aws:... or daskops:...")
]
Url = Annotated[str, _text(r"(https?://|\$\{)\S+", "an http:// or https:// URL")]
TagValue = Annotated[str, Field(max_length=256)]
Option = Annotated[str, AfterValidator(_option)]
Cidr = Annotated[str, AfterValidator(_cidr)]
Cuda = Annotated[str, _text(r"1[2-9](\.\d+)?", "a CUDA version from 12, such as 12.9")]
Vpc = Annotated[str, _text(r"vpc-[0-9a-f]+", "a VPC id")]
Zone = Annotated[str, _text(r"[a-z0-9-]+", "a zone, such as us-east-1a")]
Subnet = Annotated[str, _text(r"subnet-[0-9a-f]+", "a subnet id")]
SecurityGroup = Annotated[str, _text(r"[^*?\\\n]{1,255}", "a security group's id or name")]
Jump = Annotated[str, _text(r"[\w\[][\w.@:,\[\]-]*", "[user@]host[:port]")]
Owner = Annotated[str, _text(r"[\w+=,.@-]{1,128}", "an IAM user or role name")]
Port = Annotated[int, Field(ge=1, le=65535)]
# `*`, `?` and `$` mean something in a policy, and would open more than was named.
Bucket = Annotated[
    str,
    BeforeValidator(lambda given: str(given).removeprefix("s3://").rstrip("/")),
    _text(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^*?$]+)?", "a bucket, or bucket/folder"),
]
