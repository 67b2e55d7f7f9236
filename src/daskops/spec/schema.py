"""The keys of cluster.yaml."""

import re
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    model_validator,
)

from daskops.model.node import DEFAULT_GROUP
from daskops.spec import durations

CLIENT = "client"  # the `environment` that mirrors the client
MAX_WORKERS = 2000
MAX_TAGS = 40  # EC2 allows 50, and daskops sets its own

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


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Head(Section):
    type: InstanceTypes = ["m7i.large"]
    jupyter: bool = True


class Group(Section):
    count: int = Field(2, ge=0, le=MAX_WORKERS)
    type: InstanceTypes = ["m7i.xlarge"]
    spot: bool = False
    max_price: Amount | None = None
    on_demand_fallback: bool = False
    gpus: int | None = Field(None, ge=0, le=64)  # by default, those of the instance type
    nprocs: int = Field(1, ge=1, le=1024)
    nthreads: int | None = Field(None, ge=1)
    options: dict[Annotated[str, AfterValidator(_option)], str] = {}
    resources: dict[Resource, Amount] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.resources and "resources" in self.options:
            raise ValueError("give resources here or under options, not both")
        return self


class Gpu(Section):
    cuda: (
        Annotated[str, _text(r"1[2-9](\.\d+)?", "a CUDA version from 12, such as 12.9")] | None
    ) = None
    modules: Literal["auto", "open", "proprietary"] = "auto"


class Volume(Section):
    size: int = Field(50, ge=8, le=16384)
    type: Literal["gp3", "gp2"] = "gp3"


class Network(Section):
    vpc: Annotated[str, _text(r"vpc-[0-9a-f]+", "a VPC id")] | None = None
    zones: list[Annotated[str, _text(r"[a-z0-9-]+", "a zone, such as us-east-1a")]] = []
    subnet: Annotated[str, _text(r"subnet-[0-9a-f]+", "a subnet id")] | None = None
    security_groups: list[Annotated[str, _text(r"sg-[0-9a-f]+", "a security group id")]] = []
    allow_from: list[Annotated[str, AfterValidator(_cidr)]] = []
    public_ip: bool = True


class Ssh(Section):
    user: User | None = None
    key: str | None = None
    key_name: str | None = None
    jump: Annotated[str, _text(r"[^-\s]\S*", "[user@]host[:port]")] | None = None
    proxy_command: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.jump and self.proxy_command:
            raise ValueError("give jump or proxy_command, not both")
        return self


class Packages(Section):
    conda_mirror: Url | None = None
    pypi_index: Url | None = None
    pypi_extra_indexes: list[Url] = []
    proxy: Url | None = None
    anaconda_defaults: bool = False


class Machine(Section):
    ip: Address
    port: int = Field(22, ge=1, le=65535)
    username: User | None = None
    keypair: str | None = None
    uid: str | None = None
    private_ip: Address | None = None


class Spec(Section):
    name: Name = "daskops"
    region: Region | None = None
    owner: Annotated[str, _text(r"[\w+=,.@-]{1,128}", "an IAM user or role name")] | None = None
    environment: str | None = None
    packages: Packages = Field(default_factory=Packages)
    image: Name = "debian-13"
    tags: dict[TagKey, TagValue] = Field({}, max_length=MAX_TAGS)
    head: Head = Field(default_factory=Head)
    workers: dict[GroupName, Group] = Field(default_factory=lambda: {DEFAULT_GROUP: Group()})
    gpu: Gpu = Field(default_factory=Gpu)
    volume: Volume = Field(default_factory=Volume)
    network: Network = Field(default_factory=Network)
    ssh: Ssh = Field(default_factory=Ssh)
    instance_profile: str | None = None
    monitoring: bool = False
    bootstrap: list[VariableValue] = []
    env: dict[Variable, VariableValue] = {}
    dask: dict[str, JsonValue] = {}
    idle_timeout: Duration = 3600
    max_lifetime: Duration = None
    prefix: Prefix | None = None
    instances: list[Machine] | None = Field(None, min_length=1, max_length=MAX_WORKERS)

    @model_validator(mode="before")
    @classmethod
    def _ignore_region_of_existing_machines(cls, data: Any) -> Any:
        # Files from dask-ec2's users carry a region that may be nonsense. It is never used.
        return data | {"region": None} if data.get("instances") else data

    @model_validator(mode="after")
    def _distinct_machines(self) -> Self:
        seen = set()
        for machine in self.instances or []:
            if (machine.ip, machine.port) in seen:
                raise ValueError(f"instances lists {machine.ip} port {machine.port} twice")
            seen.add((machine.ip, machine.port))
        if self.instances and set(self.workers) - {DEFAULT_GROUP}:
            raise ValueError("with instances, the only group under workers is `default`")
        return self

    def group(self, name: str | None) -> Group:
        """A node's worker settings. A lone head works with those of the default group."""
        return self.workers.get(name or DEFAULT_GROUP) or Group()
