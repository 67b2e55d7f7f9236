"""Adding dask-cuda to an environment. It pins Dask, and the whole cluster follows that pin."""

import re
from collections.abc import Mapping, Sequence

from rattler import MatchSpec, Version, VersionSpec

from daskops.environment.wish import Wish, name_of
from daskops.model.errors import InputError
from daskops.model.lock import Package

PINNED = ("dask", "distributed", "bokeh")
# Without a floor, a solver gets round a conflict by taking a release from before the pins.
REQUIREMENT = "dask-cuda[cu{major}]>=25.8"
BUILD = re.compile(r"-cu(?:da)?(1\d)x?$")  # as in cudf-cu12 and cupy-cuda12x


def requirement(wish: Wish, conda: Sequence[Package], cuda: str) -> str:
    """dask-cuda, for the CUDA that the user's other packages were built for."""
    newest = cuda.partition(".")[0]
    builds = {found[1]: name for name in map(name_of, wish.pypi) if (found := BUILD.search(name))}
    builds |= {p.version.partition(".")[0]: p.name for p in conda if p.name == "cuda-version"}
    major = max(builds, default=newest)
    if major > newest:
        raise InputError(
            f"{builds[major]} needs CUDA {major}, and the nodes' driver runs CUDA {cuda}. Use its "
            f"build for CUDA {newest}, or `image: deep-learning` with `gpu: {{cuda: 13.0}}`."
        )
    return REQUIREMENT.format(major=max(major, "12"))


def check_conda_pins(wish: Wish, solved: Mapping[str, str]) -> None:
    """A wheel replaces conda's Dask, which must not go against a version that the user gave."""
    for text in wish.conda:
        spec = MatchSpec(text)
        name = str(spec.name.normalized).removesuffix("-core")
        if (
            name in PINNED
            and spec.version
            and not VersionSpec(spec.version).matches(Version(solved[name]))
        ):
            raise InputError(
                f"The environment asks for {text}, and dask-cuda {solved['dask-cuda']}, which GPU "
                f"workers run, needs {name} {solved[name]}. Drop that pin, or set it to match."
            )
