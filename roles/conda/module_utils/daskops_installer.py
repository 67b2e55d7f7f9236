"""Installing a lock's packages with micromamba and uv, and packing the result."""

from __future__ import annotations

import csv
import json
import os
import shutil
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any

from ansible.module_utils.daskops_downloads import sha256
from ansible.module_utils.daskops_environment import name_of, run
from ansible.module_utils.daskops_files import Failure, write

Package = Mapping[str, str]

PARTS = 4  # micromamba packs or unpacks a file on one core
FILE_WEIGHT = 20_000  # making a file takes as long as writing this many bytes

# Importing proves that the build works, and compiles just the bytecode that workers will need.
WARM_UP = """
import distributed.cli.dask_scheduler, distributed.cli.dask_worker, dask.__main__
try:
    import dask.array, dask.dataframe
except ImportError:
    pass
"""


class Installer:
    """Downloads run in the background, so that installing starts with the first that it needs."""

    def __init__(self, environment: Any, downloads: Any, params: Mapping[str, Any]) -> None:
        self.environment = environment
        self.downloads = downloads
        self.params = params
        self.pool = ThreadPoolExecutor(8)
        self._fetches: dict[str, Future[Path]] = {}
        self._tools: dict[str, Future[Path]] = {}

    def prefetch(self, packages: Sequence[Package]) -> None:
        for package in packages:
            if package["sha256"] not in self._fetches:
                self._fetches[package["sha256"]] = self.pool.submit(self.downloads.get, package)

    def prefetch_tool(self, name: str) -> None:
        """The environment may also hold a tool, as a package like any other."""
        if name not in self._tools:
            self.prefetch([package := self.params["tools"][name]])
            self._tools[name] = self.pool.submit(self._unpack_tool, package)

    def install_base(self) -> None:
        """Also repairs: the packages go over whatever is there, and additions stay."""
        environment, packages = self.environment, self.params["packages"]
        before = environment.manifest("base")
        if not before:
            environment.remove()
        explicit = environment.scratch / "explicit.txt"
        files = self._files([each for each in packages if each["kind"] == "conda"])
        explicit.write_text("\n".join(["@EXPLICIT", *(file.as_uri() for file in files)]))
        verb = "install" if before and (environment.path / "conda-meta").is_dir() else "create"
        options = ["--yes", "--no-pyc", "--offline", "--prefix", environment.path]
        self._micromamba([verb, *options, "--file", explicit], "install the conda packages")
        self.pool.submit(shutil.rmtree, environment.scratch / "pkgs")  # while one core is free
        self._install_wheels([each for each in packages if each["kind"] == "pypi"])
        write(environment.path / ".daskops" / "id", environment.id.encode(), 0o644)
        run([environment.path / "bin" / "python", "-Ic", WARM_UP], "import Dask")
        if before:
            environment.record("base", before["files"], before["packages"], environment.id)
        else:
            environment.record("base", environment.files(), environment.packages(), environment.id)

    def install_head(self, layer_id: str) -> None:
        environment, packages = self.environment, self.params["head_packages"]
        self._install_wheels(packages)
        python = environment.path / "bin" / "python"
        run([python, "-Ic", "import jupyterlab.labapp"], "import JupyterLab")
        before = (environment.manifest("head") or {}).get("packages", [])
        ours = {each["name"] for each in packages}
        infos = [p for n, p in environment.packages().items() if name_of(n) in ours or n in before]
        files = [
            os.path.relpath(info.parent / row[0], environment.path)
            for info in infos
            if info.suffix == ".dist-info"
            for row in csv.reader((info / "RECORD").read_text("utf-8").splitlines())
        ]
        environment.record("head", files, [info.name for info in infos], layer_id)

    def pack(self) -> dict[str, Any]:
        """Pack the base layer alone, in parts of about one size, and return their index."""
        sizes = {**self.environment.manifest("base")["files"], ".daskops/base.json": 0}
        weights = list(accumulate(size + FILE_WEIGHT for size in sizes.values()))
        parts: list[list[str]] = [[] for _ in range(PARTS)]
        for name, weight in zip(sizes, weights):
            parts[(weight - 1) * PARTS // weights[-1]].append(name)
        with ThreadPoolExecutor(os.cpu_count()) as cores:
            packed = list(cores.map(self._pack_part, range(PARTS), filter(None, parts)))
        return {"parts": packed, "unpacker": self._share(self._tool("micromamba"))}

    def publish(self, index: dict[str, Any]) -> None:
        write(self.environment.index, json.dumps(index).encode(), 0o644)

    def _pack_part(self, number: int, names: list[str]) -> dict[str, Any]:
        environment = self.environment
        tree = environment.scratch / f"part-{number}" / "environment"
        for folder in {name.rpartition("/")[0] for name in names}:
            (tree / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            try:
                os.link(f"{environment.path}/{name}", f"{tree}/{name}", follow_symlinks=False)
            except FileNotFoundError:
                if not name.endswith(".pyc"):
                    raise Failure(
                        f"cannot pack the environment: a package with {name} was replaced by "
                        f"hand. Remove {environment.path} to have it built again"
                    ) from None
        packed = tree.with_suffix(".conda")
        arguments = ["package", "compress", tree, packed, "--compression-level=1"]
        self._micromamba(arguments, "pack the environment")
        return self._share(packed)

    def _share(self, file: Path) -> dict[str, Any]:
        digest = sha256(file)
        shared = self.downloads.share / digest / file.name
        shared.parent.mkdir(exist_ok=True)
        shared.unlink(missing_ok=True)
        os.link(file, shared)
        return {"filename": file.name, "sha256": digest}

    def _files(self, packages: Sequence[Package]) -> list[Path]:
        self.prefetch(packages)
        return [self._fetches[package["sha256"]].result() for package in packages]

    def _tool(self, name: str) -> Path:
        self.prefetch_tool(name)
        return self._tools[name].result()

    def _unpack_tool(self, package: Package) -> Path:
        name, file = package["name"], self._files([package])[0]
        if package["kind"] == "conda":
            with tarfile.open(file, "r|bz2") as tar:
                member = tar.extractfile(next(each for each in tar if each.name == f"bin/{name}"))
                content = member.read() if member else b""
        else:
            with zipfile.ZipFile(file) as wheel:
                content = wheel.read(f"{name}-{package['version']}.data/scripts/{name}")
        path: Path = self.environment.scratch / name
        write(path, content, 0o755)
        return path

    def _micromamba(self, arguments: list[Any], what: str) -> None:
        # With HOME elsewhere it reads none of the user's settings, and registers nothing there.
        scratch = str(self.environment.scratch)
        variables = {"HOME": scratch, "MAMBA_ROOT_PREFIX": scratch, "MAMBA_NO_RC": "true"}
        variables["MAMBA_USE_LOCKFILES"] = "false"  # the environment is already held
        run([self._tool("micromamba"), *arguments], what, variables)

    def _install_wheels(self, packages: Sequence[Package]) -> None:
        if not packages:
            return
        environment, proxy = self.environment, self.downloads.settings["proxy"]
        variables = {
            "PATH": f"{environment.path}/bin:{os.environ['PATH']}",
            "UV_CACHE_DIR": str(environment.scratch / "uv-cache"),
            **self.params["indexes"],
            **({"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy} if proxy else {}),
        }
        options = ["--no-config", "--no-deps", "--reinstall", "--system-certs", "--quiet"]
        python = f"--python={environment.path}/bin/python"
        argv = [self._tool("uv"), "pip", "install", python, *options, *self._files(packages)]
        run(argv, "install the PyPI packages", variables)
