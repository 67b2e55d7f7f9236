"""Solving the conda half of an environment, for the nodes' platform."""

import asyncio
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import rattler
from packaging.utils import canonicalize_name
from rattler import Channel, ChannelConfig, MatchSpec, RepoDataRecord
from rattler.exceptions import GatewayError, InvalidChannelError, SolverError
from rattler.repo_data.sparse import PackageFormatSelection

from daskops.environment.wish import OTHER_SYSTEMS, Wish
from daskops.model.errors import InputError
from daskops.model.lock import Package
from daskops.spec.layers import without_credentials

SECONDS = 900
# Runtimes that an export from macOS or Windows pins, and that Linux gets in other versions.
FOREIGN_RUNTIMES = r"libcxx.*|llvm-openmp|intel-openmp|libgfortran\d*|libintl.*|_openmp_mutex"
# An older sqlite overwrites libsqlite's library and breaks Python's own module. Solvers fall back
# to one when GDAL wants sqlite and the channel has only the newest libsqlite.
SOUND = ["sqlite >=3.39"]
# From 3.13 these depend on each other, and so look like Python packages.
INTERPRETER = ("python", "python_abi", "cpython", "python-gil", "python-freethreading")
# conda-forge's Python packages whose names on PyPI differ.
PYPI_NAMES = {
    "brotli-python": "brotli",
    "dask-core": "dask",
    "geopandas-base": "geopandas",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "nbconvert-core": "nbconvert",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pyarrow-core": "pyarrow",
    "pytables": "tables",
    "python-blosc": "blosc",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
    "seaborn-base": "seaborn",
}


@dataclass(frozen=True)
class Target:
    platform: str
    glibc: str
    cuda: str | None = None  # the newest that the nodes' driver runs


@dataclass(frozen=True)
class Solution:
    packages: list[Package]
    micromamba: Package
    notes: list[str]


def solve(
    wish: Wish,
    target: Target,
    mirror: str | None,
    python: str,
    preferences: Sequence[Mapping[str, str]],
    earlier: Sequence[Package],
) -> Solution:
    """Keep as much of `earlier` as can be, and the first possible of the sets in `preferences`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            solving = _Solver(wish, target, mirror).run(python, preferences, earlier)
            return asyncio.run(asyncio.wait_for(solving, SECONDS))
    except SolverError as error:
        problem = f"The environment cannot be solved for {target.platform}:\n{str(error).strip()}"
    except TimeoutError:
        problem = f"The conda channels were not read and solved within {SECONDS} s."
    except (GatewayError, InvalidChannelError) as error:
        problem = f"Cannot read the conda channels: {error}"
    raise InputError(without_credentials(problem))


class _Solver:
    def __init__(self, wish: Wish, target: Target, mirror: str | None) -> None:
        config = ChannelConfig(mirror.rstrip("/") + "/") if mirror else ChannelConfig()
        self.wish = wish
        self.channels = [Channel(name, config) for name in wish.channels or ["conda-forge"]]
        self.platforms = [rattler.Subdir(target.platform), rattler.Subdir("noarch")]
        self.gateway = rattler.Gateway()
        self.locked: list[RepoDataRecord] = []
        system = {"__unix": "0", "__linux": "5.10", "__glibc": target.glibc, "__cuda": target.cuda}
        self.virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
            if version
        ]

    async def run(
        self, python: str, preferences: Sequence[Mapping[str, str]], earlier: Sequence[Package]
    ) -> Solution:
        digests = {package.sha256 for package in earlier}
        candidates = await self._query([MatchSpec(f"{p.name} =={p.version}") for p in earlier])
        self.locked = [each for each in candidates if (each.sha256 or b"").hex() in digests]
        specs, notes = await self._portable([MatchSpec(text) for text in self.wish.conda])
        names = {_name(spec) for spec in specs}
        specs += [MatchSpec("pip")] if "pip" not in names else []
        if "python" not in names:
            specs.append(MatchSpec(f"python={python}"))
        attempts = [await self._available(versions) for versions in preferences]
        records = await self._solve_first(specs, attempts)
        if {"dask-core", "distributed"} & {r.name.normalized for r in records} == {"dask-core"}:
            records = await self._solve_first([*specs, MatchSpec("distributed")], attempts)
        # Nodes unpack the installer with Python's standard library, which cannot read .conda.
        installer = await self._solve(["micromamba 2.*"], [], PackageFormatSelection.ONLY_TAR_BZ2)
        micromamba = next(each for each in installer if each.name.normalized == "micromamba")
        ordered = rattler.PackageRecord.sort_topologically(list(records))
        by_name = {record.name.normalized: record for record in records}
        packages = [_package(by_name[record.name.normalized]) for record in ordered]
        return Solution(packages, _package(micromamba), notes)

    async def _portable(self, specs: list[MatchSpec]) -> tuple[list[MatchSpec], list[str]]:
        """Keep an export's versions, and drop what ties it to another platform."""
        built = [spec for spec in specs if spec.build and "*" not in spec.build]
        candidates = await self._query(built)
        fits = all(any(map(spec.matches, candidates)) for spec in built)
        foreign = self.wish.exported_elsewhere or not fits
        unwanted = f"{OTHER_SYSTEMS}|{FOREIGN_RUNTIMES}" if foreign else OTHER_SYSTEMS
        dropped = [_name(spec) for spec in specs if re.fullmatch(unwanted, _name(spec))]
        loosened = {_name(spec) for spec in built if foreign}
        kept = [
            MatchSpec(f"{_name(s)} {s.version or '*'}") if _name(s) in loosened else s
            for s in specs
            if _name(s) not in dropped
        ]
        gone = [*(["build strings"] if loosened else []), *dropped]
        gone += ["prefix"] if gone and self.wish.exported_elsewhere else []
        note = f"Versions are kept. Left out, as made for another system: {', '.join(gone)}"
        return kept, [note] if gone else []

    async def _available(self, versions: Mapping[str, str]) -> list[str]:
        """Constraints for those of the versions that the channels have."""
        conda_names = {pypi: conda for conda, pypi in PYPI_NAMES.items()}
        pins = [
            MatchSpec(f"{conda_names.get(n, n)} =={version}") for n, version in versions.items()
        ]
        return sorted({f"{r.name.normalized} =={r.version}" for r in await self._query(pins)})

    async def _query(self, specs: list[MatchSpec]) -> list[RepoDataRecord]:
        if not specs:
            return []
        found = await self.gateway.query(self.channels, self.platforms, specs, recursive=False)
        return [
            record
            for records in found
            for record in records
            if not any(need.startswith(("__osx", "__win")) for need in record.depends)
        ]

    async def _solve_first(
        self, specs: list[MatchSpec], attempts: list[list[str]]
    ) -> list[RepoDataRecord]:
        for constraints in [*filter(None, attempts), []]:
            try:
                return await self._solve(specs, [*constraints, *SOUND])
            except SolverError:
                continue
        return await self._solve(specs, [])

    async def _solve(
        self,
        specs: Sequence[MatchSpec | str],
        constraints: list[str],
        formats: PackageFormatSelection | None = None,
    ) -> list[RepoDataRecord]:
        return await rattler.solve(
            self.channels,
            specs,
            gateway=self.gateway,
            platforms=self.platforms,
            virtual_packages=self.virtual,
            locked_packages=self.locked,
            constraints=constraints,
            package_format_selection=formats,
            timeout=timedelta(seconds=SECONDS),
        )


def _name(spec: MatchSpec) -> str:
    return str(spec.name.normalized)


def _package(record: RepoDataRecord) -> Package:
    name = record.name.normalized
    if not record.sha256:
        raise InputError(f"The channel gives no SHA-256 for {record.file_name}.")
    needs_python = any(re.match(r"python(_abi)?\b(?!-)", need) for need in record.depends)
    for_python = needs_python and name not in INTERPRETER
    return Package(
        kind="conda",
        name=name,
        version=str(record.version),
        provides=PYPI_NAMES.get(name, canonicalize_name(name)) if for_python else "",
        filename=record.file_name,
        url=without_credentials(record.url),
        sha256=record.sha256.hex(),
    )
