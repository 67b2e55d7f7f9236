from pathlib import Path

import pytest

from daskops import InputError
from daskops.environment import conda_file, requirements
from daskops.environment.client import Client
from daskops.environment.wish import Project
from daskops.model.lock import Lock, Package

CLEAN = "numpy>=2\nhumanize==4.9.0\n"


def pip(content):
    Path("r.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return requirements.read(Path("r.txt").absolute())


def conda(text, defaults=False):
    Path("e.yml").write_text(text)
    return conda_file.read(Path("e.yml").absolute(), defaults)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "# ours\nhumanize == 4.9.0  # why\n\n  numpy >=2",
        "numpy>=2 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11\nhumanize==4.9.0",
        CLEAN + "-r r.txt\npywin32==306\ndaskops",
    ],
)
def test_requirements_as_people_save_them_ask_for_the_same(content):
    assert pip(content).digest() == pip(CLEAN).digest() != pip("numpy>=2").digest()


def test_included_files_and_projects_are_relative_to_the_file_that_names_them():
    Path("sub/lib").mkdir(parents=True)
    Path("sub/lib/pyproject.toml").touch()
    Path("sub/more.txt").write_text("-e ./lib[plots]\n-c pins.txt")
    Path("sub/pins.txt").write_text("numpy<3")
    wish = pip("-r sub/more.txt")
    assert wish.projects == [Project(str(Path("sub/lib").absolute()), "[plots]")]
    assert (wish.constraints, wish.pypi) == (["numpy<3"], [])


def test_a_new_password_is_the_same_request():
    old, new = (pip(f"-i https://me:{word}@index.invalid/simple\nx") for word in ("old", "new"))
    assert old.digest() == new.digest()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "dask\nnumpy=1.26=py311_0",
            "line 2: 'numpy=1.26=py311_0' is not a pip requirement. pip pins",
        ),
        ("-r absent.txt", "absent.txt: No such file"),
        ("-e ./absent", "neither a Python project nor a package file"),
        ("--user", "does not support the option --user"),
        ("-i https://${UNSET_TOKEN}@index.invalid", "UNSET_TOKEN, which is not set"),
        (b"caf\xe9\n", "Save it as UTF-8"),
    ],
)
def test_a_bad_requirement_names_its_line(content, message):
    with pytest.raises(InputError) as caught:
        pip(content)
    assert message in str(caught.value)


def test_a_conda_file_keeps_its_versions_and_variables_as_typed():
    wish = conda("dependencies:\n- python=3.10\n- pip:\n  - a==1.10\nvariables: {N: 010}")
    assert (wish.conda, wish.pypi, wish.variables) == (["python=3.10"], ["a==1.10"], {"N": "010"})


def test_anacondas_channels_need_consent():
    text = "channels: [defaults, bioconda]\ndependencies: [defaults::numpy, anaconda::scipy]"
    skipped, accepted = conda(text), conda(text, defaults=True)
    assert (skipped.channels, skipped.conda) == (["bioconda", "conda-forge"], ["numpy", "scipy"])
    assert "terms of service" in skipped.notes[0]
    assert (accepted.channels[0], accepted.notes) == ("main", [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "name: a\ndependancies: [numpy]",
            "line 2: unknown key dependancies. Did you mean dependencies?",
        ),
        ("dependencies: numpy", "must be a list"),
        ("dependencies:\n- numpy\n- scipy >>> 1", "line 3: 'scipy >>> 1' is not a conda package"),
        ("dependencies:\n- numpy: 2", "line 2"),
        ("dependencies:\n- pip:\n  - ok\n  - not ok", "line 4: 'not ok' is not a pip requirement"),
    ],
)
def test_a_bad_conda_file_names_its_line(text, message):
    with pytest.raises(InputError) as caught:
        conda(text)
    assert message in str(caught.value)


def test_a_compression_library_that_differs_is_named():
    def package(name, version):
        names = {"name": name, "provides": name, "filename": name}
        return Package(kind="pypi", version=version, url="", sha256="", **names)

    client = Client("3.11", "python", "/", False, {"lz4": {"version": "4.3"}}, "this one")
    packages = [package("python", "3.11.2"), package("lz4", "4.4")]
    lock = Lock(platform="linux-64", packages=packages, head_packages=[], tools={})
    assert client.mismatches(lock)["lz4"] == ("4.3", "4.4")
