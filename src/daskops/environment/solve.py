"""From a spec's `environment` to a lock."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from daskops.environment import conda, conda_file, cuda, pypi, requirements, sources, wheels
from daskops.environment.client import SHARED, Client
from daskops.environment.wish import Project, Wish
from daskops.model.errors import InputError
from daskops.model.lock import Lock, Package
from daskops.spec.schema import CLIENT, Spec

ALWAYS = ["dask", "distributed", "bokeh"]  # the dashboard needs bokeh
ON_THE_HEAD = ["jupyterlab"]
S3FS = "s3fs>=2024.1"  # without a floor, a solver takes one from before it pinned fsspec
DASK_REPOSITORIES = [f"git+https://github.com/dask/{name}" for name in ("dask", "distributed")]
TOOLS = ["uv>=0.12", "supervisor>=4.3,<5"]
# The oldest C library among the stock images, and among distributions still in support.
GLIBC_ON_EC2, GLIBC_ELSEWHERE = "2.34", "2.28"


class Environment:
    """One spec's environment, read and ready to be solved for any platform."""

    def __init__(self, spec: Spec, client: Client, uploads: Path) -> None:
        self.client = client
        self.packages = sources.expanded(spec.packages)
        self._setting = spec.environment
        self._glibc = GLIBC_ELSEWHERE if spec.instances else GLIBC_ON_EC2
        self._uploads = uploads
        self._cuda = spec.gpu.cuda
        self._s3 = bool(spec.buckets)
        self.wish = self._adjusted(self._read())

    @cached_property
    def digest(self) -> str:
        """Changes when the user asks for something else. Upgrading the client does not count."""
        own_code = [(wheel.parent.name, extras) for wheel, extras in self._local_wheels]
        indexes = self.packages.model_dump(exclude={"proxy", "dask_from_git"})
        additions = [self._cuda, self._s3 and S3FS, self.packages.dask_from_git and "git"]
        return (self.wish if self._setting else Wish()).digest(
            own_code, indexes, *filter(None, additions)
        )

    def secret_urls(self) -> list[str]:
        wish, packages = self.wish, self.packages
        indexes = [packages.conda_mirror, packages.pypi_index, *packages.pypi_extra_indexes]
        return sources.secret_urls([*indexes, *wish.channels, *wish.pip_options, *wish.pypi])

    def lock(self, platform: str, like: Lock | None) -> tuple[Lock, list[str]]:
        """Solve, keeping the versions of `like` where possible. Also returns notes for the user."""
        target = conda.Target(platform, self._glibc, self._cuda)
        earlier = [*like.packages, *like.head_packages] if like else []
        preferred = self.client.shared | (like.versions() if like else {})
        shared = {name: preferred[name] for name in SHARED if name in preferred}
        dask_only = {name: shared[name] for name in shared if name in ("dask", "distributed")}
        preferred |= {each.name: each.version for each in earlier if each.kind == "pypi"}
        with ThreadPoolExecutor() as pool:
            tools = pool.submit(pypi.Solver(target, "3.9", self.packages).solve, TOOLS, [], {})
            # A thread of its own, since the caller's may be running an event loop.
            base = pool.submit(
                conda.solve,
                self.wish,
                target,
                self.packages.conda_mirror,
                self.client.python,
                [shared, dask_only] if self.wish.conda else [],
                [each for each in earlier if each.kind == "conda"],
            ).result()
            lock = Lock(platform=platform, packages=base.packages, head_packages=[], tools={})
            common, extra = self._solve_pypi(target, lock, preferred)
            found_tools = {tool.name: tool for tool in [base.micromamba, *tools.result()]}
        solved = Lock(
            platform=platform,
            packages=[self._sendable(each) for each in [*base.packages, *common]],
            head_packages=[self._sendable(each) for each in extra],
            tools=like.tools if like and like.platform == platform else found_tools,
        )
        return solved, base.notes

    def _adjusted(self, wish: Wish) -> Wish:
        """What was only copied from the client gives way to what the spec adds."""
        mirrored = self._setting in (None, CLIENT)
        if mirrored and self._cuda and not wish.asks_for("dask-cuda"):
            wish = wish.without("dask-core", *cuda.PINNED)
        if mirrored and self._s3 and not wish.asks_for("s3fs"):
            wish = wish.without("boto3", "botocore", "s3transfer")
        if self.packages.dask_from_git:
            wish = wish.without("dask", "dask-core", "distributed")
            wish.projects += map(Project, DASK_REPOSITORIES)
        return wish

    def _read(self) -> Wish:
        if self._setting is None:
            return self.client.essentials()
        if self._setting == CLIENT:
            return self.client.everything()
        path = Path(self._setting)
        if path.suffix.lower() in (".yml", ".yaml"):
            wish = conda_file.read(path, self.packages.anaconda_defaults)
        elif path.suffix.lower() in (".toml", ".lock", ".json") or path.is_dir():
            raise InputError(f"{path} must be an environment.yml or a requirements.txt.")
        else:
            wish = requirements.read(path)
        if not (wish.conda or wish.pypi or wish.projects):  # as a failed export leaves it
            raise InputError(f"{path} lists no package. For Dask alone, list `dask`.")
        return wish

    @cached_property
    def _local_wheels(self) -> list[tuple[Path, str]]:
        return self._build(remote=False)

    def _build(self, remote: bool) -> list[tuple[Path, str]]:
        python = self.client.executable
        return [
            (wheels.build(project, python, self.packages, self._uploads), project.extras)
            for project in self.wish.projects
            if project.remote == remote
        ]

    def _solve_pypi(
        self, target: conda.Target, base: Lock, preferred: dict[str, str]
    ) -> tuple[list[Package], list[Package]]:
        """The packages for every node, and those that only the head adds."""
        wish = self.wish
        own = [
            f"{wheel.name.partition('-')[0]}{extras} @ {wheel.as_uri()}"
            for wheel, extras in [*self._local_wheels, *self._build(remote=True)]
        ]
        wanted = [*wish.pypi, *own]
        provided = _not_overridden(base.versions(), wanted)
        added = []
        if self._cuda and "dask-cuda" not in provided:
            added = [cuda.requirement(wish, base.packages, self._cuda)]
            provided = {name: provided[name] for name in provided.keys() - cuda.PINNED}
        solver = pypi.Solver(target, base.python_version, self.packages, wish.pip_options, provided)
        if wish.exact or self.packages.dask_from_git:  # each main branch pins the other's release
            solver = replace(solver, overrides=wanted if wish.exact else own)
        common = [*added, *wanted, *ALWAYS, *([S3FS] if self._s3 else [])]
        whole = solver.solve([*common, *ON_THE_HEAD], wish.constraints, preferred)
        chosen = {each.name: each.version for each in whole}
        if added:
            cuda.check_conda_pins(wish, chosen)
        needed = {each.name for each in solver.solve(common, wish.constraints, chosen)}
        return [p for p in whole if p.name in needed], [p for p in whole if p.name not in needed]

    def _sendable(self, package: Package) -> Package:
        """Nodes cannot fetch a file of this machine, so it joins the uploads."""
        if not package.url.startswith("file:"):
            return package
        wheels.keep(Path(unquote(urlsplit(package.url).path)), self._uploads)
        return package.model_copy(update={"url": ""})


def _not_overridden(provided: dict[str, str], wanted: list[str]) -> dict[str, str]:
    """conda's packages, less those of which the pip section asks for more or for another."""
    remaining = dict(provided)
    for line in wanted:
        with contextlib.suppress(InvalidRequirement):  # a bare URL
            requirement = Requirement(line)
            name = canonicalize_name(requirement.name)
            fits = name in provided and requirement.specifier.contains(provided[name], True)
            if requirement.url or requirement.extras or not fits:
                remaining.pop(name, None)
    return remaining
