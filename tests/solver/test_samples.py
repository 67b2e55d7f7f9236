"""Environment files as users bring them, solved against the real channels."""

import dataclasses
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest
from support.cli import SAMPLES
from support.processes import command_lines
from support.registry import BASIC, PASSWORD, Registry, wheel

from daskops import InputError
from daskops.environment.client import SHARED, Client
from daskops.environment.solve import Environment
from daskops.spec.schema import Spec

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
CLIENT = Client.this_interpreter()


@pytest.fixture
def solve(tmp_path):
    def solve(file, text=None, platform="linux-64", like=None, client=CLIENT, **spec):
        if text is not None:
            (tmp_path / file).write_text(text)
        folder = SAMPLES / "environments" if text is None else tmp_path
        setting = file if file in (None, "client") else str(folder / file)
        environment = Environment(Spec(environment=setting, **spec), client, tmp_path / "uploads")
        lock, notes = environment.lock(platform, like)
        return lock, [*environment.wish.notes, *notes]

    return solve


def test_with_no_file_the_cluster_gets_the_clients_versions(solve):
    lock, _ = solve(None)
    assert lock.python == PYTHON
    assert CLIENT.mismatches(lock) == {}
    assert lock.versions()["distributed"] == metadata.version("distributed")
    assert {*SHARED, "bokeh"} <= lock.versions().keys()
    assert "jupyterlab" in {each.name for each in lock.head_packages} - lock.versions().keys()


def test_a_client_on_a_newer_python_matches_its_cluster(solve):
    client = dataclasses.replace(CLIENT, python="3.13")
    assert client.mismatches(solve(None, client=client)[0]) == {}


def test_the_nodes_platform_need_not_be_the_users(solve):
    # The package cache that these tests may run against has few Pythons for arm64.
    lock, _ = solve("e.yml", "dependencies: [python]", platform="linux-aarch64")
    files = {each.name: each for each in [*lock.packages, *lock.tools.values()]}
    assert "linux-aarch64" in files["python"].url and "linux-aarch64" in files["micromamba"].url
    assert "aarch64" in files["numpy"].filename and "aarch64" in files["uv"].filename
    assert not any("x86_64" in each.filename for each in [*lock.packages, *lock.head_packages])


def test_client_mirrors_everything_but_daskops(solve):
    versions = solve("client")[0].versions()
    for name in ("pytest", "boto3", "dask"):
        assert versions[name] == metadata.version(name)
    assert "daskops" not in versions


def test_client_mirrors_a_conda_environment_and_what_pip_added(solve, tmp_path):
    (tmp_path / "conda-meta").mkdir()
    for name, version in {"python": "3.12.15", "toolz": "1.2.0", "appnope": "0.1.4"}.items():
        record = json.dumps({"name": name, "version": version})
        (tmp_path / "conda-meta" / f"{name}.json").write_text(record)
    packages = {
        "toolz": {"version": "1.2.0", "installer": "conda", "origin": {}},
        "humanize": {"version": "4.9.0", "installer": "pip", "origin": {}},
    }
    client = dataclasses.replace(CLIENT, conda=True, prefix=str(tmp_path), packages=packages)
    lock, (note,) = solve("client", client=client)
    found = {each.name: (each.kind, each.version) for each in lock.packages}
    assert (found["toolz"], found["humanize"]) == (("conda", "1.2.0"), ("pypi", "4.9.0"))
    assert lock.python_version == "3.12.15" and note.endswith("appnope")


def test_with_pip(solve):
    lock, notes = solve("with-pip.yml")
    assert (lock.python, lock.versions()["humanize"], notes) == ("3.12", "4.9.0", [])
    assert "tabulate" in lock.versions()


def test_gdal_does_not_bring_a_sqlite_that_breaks_python(solve):
    lock, _ = solve("e.yml", "dependencies: [python=3.12, rasterio]")
    versions = {each.name: each.version for each in lock.packages}
    assert versions["sqlite"] == versions["libsqlite"]


def test_no_dask(solve):
    lock, _ = solve("no-dask.yml")
    assert (lock.python, lock.versions()["dask"]) == (PYTHON, metadata.version("dask"))
    (scipy,) = [each for each in lock.packages if each.name == "scipy"]
    assert "/conda-forge/" in scipy.url
    assert [each.kind for each in lock.packages if each.name == "numpy"] == ["conda"]


def test_exported_on_macos(solve):
    lock, (note,) = solve("exported-on-macos.yml")
    assert lock.python_version == "3.12.15"
    assert lock.versions()["dask"] == lock.versions()["distributed"] == "2026.8.0"
    assert not {"appnope", "libcxx"} & {each.name for each in lock.packages}
    assert all(word in note for word in ("build strings", "prefix", "appnope", "libcxx"))


def test_defaults_channel(solve):
    lock, (note,) = solve("defaults-channel.yml")
    assert all("/conda-forge/" in each.url for each in lock.packages if each.kind == "conda")
    assert "defaults" in note and "anaconda_defaults" in note


@pytest.mark.parametrize("name", ["empty.yml", "empty.txt"])
def test_an_empty_file_is_not_an_empty_environment(solve, name):
    with pytest.raises(InputError, match="lists no package"):
        solve(name, "")


def test_conflict(solve):
    with pytest.raises(InputError, match="numpy"):
        solve("conflict.yml")


def test_a_conflict_between_conda_and_pip_is_named(solve):
    with pytest.raises(InputError, match="numpy"):
        solve("e.yml", "dependencies: [python=3.11, numpy>=2, pip: [pandas==2.1.4]]")


def test_freeze_from_conda(solve):
    lock, (note,) = solve("freeze-from-conda.txt")
    assert lock.versions()["humanize"] == "4.9.0"
    assert lock.versions()["distributed"] == metadata.version("distributed")
    assert note.endswith("cloudpickle, distributed")


def test_freeze_from_powershell(solve):
    lock, _ = solve("freeze-from-powershell.txt")
    assert lock == solve("plain.txt", "dask[complete]==2026.8.0\nhumanize==4.9.0\n")[0]
    assert lock.versions()["distributed"] == "2026.8.0"  # the user's pin wins over the client's


def test_an_edit_keeps_the_versions_that_it_does_not_touch(solve):
    before, _ = solve("a.yml", "dependencies: [numpy<2.4, pip: [humanize==4.8.0]]")
    after, _ = solve("b.yml", "dependencies: [numpy, pip: [humanize, tabulate]]", like=before)
    assert after.versions().items() > before.versions().items()


def test_a_version_that_no_index_has_is_named(solve):
    unreleased = CLIENT.packages | {"dask": {"version": "2099.1.0"}}
    with pytest.raises(InputError, match=r"dask==2099\.1\.0"):
        solve(None, client=dataclasses.replace(CLIENT, packages=unreleased))


def test_a_private_index_leaves_no_password_in_the_lock_or_in_an_error(solve):
    with Registry("127.0.0.1") as registry:
        registry.add("private", "1.0")
        lock, _ = solve("r.txt", f"--extra-index-url {registry.url}/simple\nprivate")
        assert lock.versions()["private"] == "1.0"
        assert PASSWORD not in lock.model_dump_json()
        with pytest.raises(InputError) as caught:
            solve("e.yml", f"channels: [{registry.url}/absent]\ndependencies: [dask]")
        assert "absent" in str(caught.value) and PASSWORD not in str(caught.value)


def test_wheel_files_and_git_projects_are_kept_for_sending(solve, tmp_path):
    (tmp_path / "wheels").mkdir()
    for folder, name in ((tmp_path, "loose"), (tmp_path / "wheels", "linked")):
        filename, content = wheel(name, "1.0", "")
        (folder / filename).write_bytes(content)
    project = tmp_path / "project"
    project.mkdir()
    (project / "versioned.py").touch()
    (project / "pyproject.toml").write_text('[project]\nname = "versioned"\nversion = "2"\n')
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t"
    subprocess.run(f"{commit} && git tag v2", shell=True, cwd=project, check=True)
    text = f"loose-1.0-py3-none-any.whl\n-f wheels\nlinked\ngit+{project.as_uri()}@v2\n"
    sent = [each for each in solve("r.txt", text)[0].packages if not each.url]
    assert {each.name for each in sent} == {"loose", "linked", "versioned"}
    assert all((tmp_path / "uploads" / each.sha256 / each.filename).exists() for each in sent)


def test_a_repositorys_password_reaches_its_server_and_no_command_line(solve, tmp_path):
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.headers["Authorization"], str(command_lines().values())))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match="Cannot fetch") as caught:
            solve("r.txt", f"git+http://lab:{PASSWORD}@127.0.0.1:{server.server_port}/private.git")
    ((given, commands),) = seen
    assert given == BASIC and "clone" in commands
    assert PASSWORD not in commands + str(caught.value)


@pytest.mark.parametrize(
    ("file", "text", "cuda", "bindings"),
    [
        (None, None, "13.0", "13"),
        ("r.txt", "cupy-cuda12x", "13.0", "12"),
        ("e.yml", "dependencies: [python=3.12, dask]", "12.4", "12"),
    ],
)
def test_the_whole_cluster_follows_dask_cudas_pin(solve, file, text, cuda, bindings):
    versions = solve(file, text, gpu={"cuda": cuda})[0].versions()
    assert versions["cuda-bindings"].startswith(f"{bindings}.")
    pinned = solve("alone.txt", f"dask-cuda=={versions['dask-cuda']}")[0].versions()
    assert [versions[n] for n in ("dask", "distributed")] == [
        pinned[n] for n in ("dask", "distributed")
    ]


@pytest.mark.parametrize(
    ("file", "text", "cuda", "message"),
    [
        ("r.txt", "dask==2026.8.0", "13.0", "dask==2026.8.0"),
        ("e.yml", "dependencies: [dask=2026.8]", "13.0", "asks for dask=2026.8, and dask-cuda"),
        ("r.txt", "cupy-cuda13x", "12.4", "cupy-cuda13x needs CUDA 13"),
    ],
)
def test_a_pin_that_gpu_workers_cannot_meet_is_refused(solve, file, text, cuda, message):
    with pytest.raises(InputError, match=message):
        solve(file, text, gpu={"cuda": cuda})


def test_dask_from_git_builds_both_repositories(solve, tmp_path, monkeypatch):
    build = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
    for name, needs in (("dask", []), ("distributed", ["dask==2026.1"])):
        (folder := tmp_path / "git" / name).mkdir(parents=True)
        (folder / f"{name}.py").touch()
        project = f"[project]\nname = '{name}'\nversion = '3000.dev1'\ndependencies = {needs}"
        (folder / "pyproject.toml").write_text(build + project)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    repositories = [f"git+{(tmp_path / 'git' / name).as_uri()}" for name in ("dask", "distributed")]
    monkeypatch.setattr("daskops.environment.solve.DASK_REPOSITORIES", repositories)
    versions = solve(None, packages={"dask_from_git": True})[0].versions()
    assert (versions["dask"], versions["distributed"]) == ("3000.dev1", "3000.dev1")
