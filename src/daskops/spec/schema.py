"""The keys of cluster.yaml. scripts/reference turns their docstrings into the manual's table."""

from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from daskops.model.node import DEFAULT_GROUP
from daskops.spec import values as v

CLIENT = "client"  # the `environment` that mirrors the client
LOOPBACK = "127.0.0.1"
MAX_WORKERS = 2000
MAX_TAGS = 40  # EC2 allows 50, and daskops sets its own


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Head(Section):
    type: v.InstanceTypes = ["m7i.large"]
    """One type, or a list of fallbacks. With GPU workers the default is a small GPU type."""
    jupyter: bool = True
    """Whether to run JupyterLab."""


class Group(Section):
    count: int = Field(2, ge=0, le=MAX_WORKERS)
    """Machines. `workers: 3` is short for this key of the group `default`."""
    type: v.InstanceTypes = ["m7i.xlarge"]
    """One type, or a list of fallbacks. A change applies to new nodes only."""
    spot: bool = False
    """Whether to launch spot instances."""
    max_price: v.Amount | None = None
    """The most to pay for a spot instance, in US dollars an hour."""
    on_demand_fallback: bool = False
    """Whether to launch on demand when there are no spot instances."""
    gpus: int | None = Field(None, ge=0, le=64)
    """GPUs to use on each machine: by default all of the type's. With 0, CPU workers run."""
    nprocs: int = Field(1, ge=1, le=1024)
    """Worker processes on each machine. They share its memory equally."""
    nthreads: int | None = Field(None, ge=1)
    """Threads in each process: by default its share of the cores, or 1 on a GPU."""
    options: dict[v.Option, str] = {}
    """More of the worker's options, with `-` or `_`. `true` and `false` set a switch."""
    resources: dict[v.Resource, v.Amount] = {}
    """Dask resources of each worker process."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.resources and "resources" in self.options:
            raise ValueError("give resources here or under options, not both")
        return self


class Gpu(Section):
    cuda: v.Cuda | None = None
    """The newest CUDA that the nodes' driver runs: by default the image's. It adds dask-cuda."""
    modules: Literal["auto", "open", "proprietary"] = "auto"
    """The kernel modules of a driver that daskops installs: `auto`, `open` or `proprietary`."""


class Volume(Section):
    size: int = Field(50, ge=8, le=16384)
    """The root disk, in GB. It is encrypted, and deleted with the instance."""
    type: Literal["gp3", "gp2", "standard"] = "gp3"
    """`gp3`, `gp2` or `standard`."""


class Network(Section):
    vpc: v.Vpc | None = None
    """The VPC whose subnets to use: by default the default VPC."""
    zones: list[v.Zone] = []
    """The only zones to launch in."""
    subnet: v.Subnet | None = None
    """The only subnet to launch in."""
    security_groups: list[v.SecurityGroup] = []
    """Your own groups, by id or name, in place of one that daskops makes. They are not changed."""
    allow_from: list[v.Cidr] = []
    """The ranges that may reach SSH: by default this machine's address."""
    public_ip: bool = True
    """With `false`, nodes are reached at their private addresses."""


class Ssh(Section):
    user: v.User | None = None
    """The login user: by default the image's."""
    key: str | None = None
    """A private key's path: by default a key that is made for the cluster."""
    key_name: str | None = None
    """An EC2 key pair to launch with. Without it, the key is imported."""
    jump: v.Jump | None = None
    """A jump host, as `user@host:port`."""
    proxy_command: str | None = None
    """OpenSSH's `ProxyCommand`, in which `%i` is the instance id."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.jump and self.proxy_command:
            raise ValueError("give jump or proxy_command, not both")
        return self

    @property
    def through_ssm(self) -> bool:
        return "start-session" in (self.proxy_command or "")


class Packages(Section):
    conda_mirror: v.Url | None = None
    """Where to look up conda channels' names."""
    pypi_index: v.Url | None = None
    """An index in place of PyPI."""
    pypi_extra_indexes: list[v.Url] = []
    """More indexes."""
    proxy: v.Url | None = None
    """An HTTP proxy for the head's downloads."""
    anaconda_defaults: bool = False
    """Whether you accept Anaconda's terms for its `defaults` channel."""
    dask_from_git: bool = False
    """Whether to build dask and distributed from their main branches."""


class S3(Section):
    read: list[v.Bucket] = []
    """Buckets, or `bucket/folder`, that the nodes may read."""
    write: list[v.Bucket] = []
    """Those that they may also write to and delete from."""


class OwnRole(Section):
    path: str
    """The role's folder. An entry may be this path alone."""
    vars: dict[v.Variable, JsonValue] = {}
    """The role's variables. Text in them is not run as a template."""
    groups: list[v.GroupName] = []
    """`head`, `workers` or names of worker groups: by default every node."""
    bake: bool = False
    """Whether it also runs in `bake`."""

    @property
    def name(self) -> str:
        return PurePath(self.path).name


class Ports(Section):
    scheduler: v.Port = 8786
    """Dask's scheduler. With `local`, free ports are chosen for all four."""
    dashboard: v.Port = 8787
    """The dashboard, on the head's loopback."""
    jupyter: v.Port = 8888
    """JupyterLab, on the head's loopback."""
    share: v.Port = 8790
    """Where a node that built the environment serves it."""


class Machine(Section):
    ip: v.Address
    """An existing machine's address or host name. The first entry is the head."""
    port: v.Port = 22
    """Its SSH port. If it is left out, a `Port` in your SSH configuration applies."""
    username: v.User | None = None
    """Its login user."""
    keypair: str | None = None
    """The path of the private key that logs in."""
    uid: str | None = None
    """Its instance id, if it has one."""
    private_ip: v.Address | None = None
    """The address at which other nodes reach it."""


class Spec(Section):
    name: v.Name = "daskops"
    """Letters, digits, `-`, `_` and `.`."""
    region: v.Region | None = None
    """By default that of your AWS configuration."""
    owner: v.Owner | None = None
    """By default your IAM user, SSO user or role. Two owners' clusters of one name are distinct."""
    local: bool = False
    """Whether to run on this machine, with as many worker processes as the groups have."""
    environment: str | None = None
    """An environment.yml, a requirements.txt or `client`: by default the client's Dask."""
    packages: Packages = Field(default_factory=Packages)
    image: v.Name = "debian-13"
    """A stock name, a baked image's name or an AMI id. GPU nodes default to `deep-learning`."""
    tags: dict[v.TagKey, v.TagValue] = Field({}, max_length=MAX_TAGS)
    """Up to 40, on everything that daskops creates."""
    head: Head = Field(default_factory=Head)
    workers: dict[v.GroupName, Group] = Field(default_factory=lambda: {DEFAULT_GROUP: Group()})
    gpu: Gpu = Field(default_factory=Gpu)
    volume: Volume = Field(default_factory=Volume)
    network: Network = Field(default_factory=Network)
    ssh: Ssh = Field(default_factory=Ssh)
    s3: S3 = Field(default_factory=S3)
    instance_profile: str | None = None
    """The name or ARN of an existing profile, in place of `s3`."""
    monitoring: bool = False
    """Whether new nodes get CloudWatch's detailed monitoring, which is billed."""
    bootstrap: list[v.VariableValue] = []
    """Shell commands that run as root, each once on each node, before Dask is installed."""
    roles: list[OwnRole] = []
    env: dict[v.Variable, v.VariableValue] = {}
    """Variables for every service and shell."""
    dask: dict[str, JsonValue] = {}
    """Dask's configuration. It cannot turn TLS off."""
    idle_timeout: v.Duration = 3600
    """How long the cluster may be unused before it stops, or `never`."""
    max_lifetime: v.Duration = None
    """How long after each start it stops, busy or not."""
    ports: Ports = Field(default_factory=Ports)
    prefix: v.Prefix | None = None
    """Where daskops installs: by default `/opt/daskops`. It must be absent or empty."""
    instances: list[Machine] | None = Field(None, min_length=1, max_length=MAX_WORKERS)

    @model_validator(mode="before")
    @classmethod
    def _ignore_region_of_existing_machines(cls, data: Any) -> Any:
        # Files from dask-ec2's users carry a region that may be nonsense. It is never used.
        return data | {"region": None} if data.get("instances") else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        seen = set()
        for machine in self.instances or []:
            if (machine.ip, machine.port) in seen:
                raise ValueError(f"instances lists {machine.ip} port {machine.port} twice")
            seen.add((machine.ip, machine.port))
        if self.instances and set(self.workers) - {DEFAULT_GROUP}:
            raise ValueError("with instances, the only group under workers is `default`")
        if self.buckets and self.instance_profile:
            raise ValueError("give s3 or instance_profile, not both")
        if len({role.name for role in self.roles}) < len({role.path for role in self.roles}):
            raise ValueError("roles lists two folders of one name")
        for name in {group for role in self.roles for group in role.groups}:
            if name not in ("head", "workers", *self.workers):
                raise ValueError(f"roles names the group {name}, and workers has no such group")
        return self

    @property
    def buckets(self) -> list[str]:
        return [*self.s3.read, *self.s3.write]

    def group(self, name: str | None) -> Group:
        """A node's worker settings. A lone head works with those of the default group."""
        return self.workers.get(name or DEFAULT_GROUP) or Group()

    def on_this_machine(self) -> Self:
        """With `local`, the same spec as a list of one existing machine."""
        if not self.local:
            return self
        groups = [group for group in self.workers.values() if group.count] or [Group(count=1)]
        processes = sum(group.count * group.nprocs for group in groups)
        changes = {
            "instances": [Machine(ip=LOOPBACK, private_ip=LOOPBACK)],
            "workers": {DEFAULT_GROUP: groups[0].model_copy(update={"nprocs": processes})},
            "prefix": self.prefix or f"~/.daskops-local-{self.name}",
            "ssh": Ssh(),
        }
        return self.model_copy(update=changes)
