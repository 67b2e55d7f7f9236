"""Cases too large for every run."""

from importlib.metadata import version

import pytest
from support import scenarios
from support.cli import ROOT

import daskops

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_twelve_workers_of_which_one_has_no_sshd(cli, cloud):
    assert (
        cli("up", "--name", "wide", "--workers", "12", "--json").column("workers")[1:] == [1] * 12
    )
    silent = cli("status", "--json").rows["node-7"]["instance_id"]
    cloud.sh(silent, "systemctl stop ssh")
    result = cli("provision", "--json", code=3)
    assert [name for name, row in result.rows.items() if row["status"] != "ready"] == ["node-7"]
    assert result.changed == {}
    cli("destroy", "-y")


def test_compiled_packages_of_a_large_environment_work_on_a_worker(cli):
    cli("up", "--name", "heavy", "--workers", "1", "--environment", ROOT / "benchmarks/large.yml")
    # rasterio finds its projections through a variable that an activation script sets.
    source = """if True:
        import distributed
        def use():
            import numba, rasterio.crs, sklearn, xarray
            return numba.njit(lambda x: x + 1)(1), rasterio.crs.CRS.from_epsg(4326).to_epsg()
        print(*distributed.Client().submit(use).result())"""
    assert cli("ssh", "--", "python", "-c", source).out == "2 4326\n"
    assert cli("provision", "--json").changed == {}
    cli("destroy", "-y")


@pytest.mark.filterwarnings("ignore:The client")
@pytest.mark.timeout(1800)
def test_fifteen_spot_nodes_join_five_and_one_of_twenty_leaves(cli, cloud, monkeypatch):
    groups = "workers: {default: {count: 4, nthreads: 2}, cheap: {count: 0, spot: true}}"
    scenarios.small_cluster(cli, "many", groups)
    with scenarios.connected(cli, monkeypatch) as client:
        scenarios.grow_on_a_bad_day(cli, cloud, client, added=15, late=3, seconds=150)
        deaf = [f"node-{number}" for number in range(1, 19, 2)]
        scenarios.remove_among_the_deaf(cli, cloud, client, "node-10", deaf)
    cli("destroy", "-y")


def test_debian_12_and_the_python_class_with_its_default_environment(cli, monkeypatch):
    for name, value in cli.variables.items():
        monkeypatch.setenv(name, value)
    with (
        daskops.EC2Cluster(n_workers=1, ami="debian-12") as cluster,
        cluster.get_client() as client,
    ):
        assert client.submit(lambda: __import__("moto").__version__).result() == version("moto")
