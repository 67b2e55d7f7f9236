"""EC2Cluster, used as a script written for dask-cloudprovider uses it."""

import asyncio
import json
import signal
import time
import urllib.request

import dask.dataframe as dd
import pytest
from distributed import Client
from distributed.scheduler import NoValidWorkerError
from support.cli import eventually, read_until

from daskops import ClusterError, EC2Cluster, InputError
from daskops.sandbox import network

pytestmark = [pytest.mark.filterwarnings("ignore:The client"), pytest.mark.timeout(600)]
SCRIPT = {
    "instance_type": "m7i.xlarge",
    "worker_class": "distributed.Nanny",
    "worker_options": {"memory_limit": "1GB", "nthreads": 1, "death-timeout": 5},
    "n_workers": 3,
    "availability_zone": "",
}


@pytest.fixture(autouse=True)
def in_the_sandbox(cli, monkeypatch):
    cli.write("requirements.txt", "dask")
    for name, value in cli.variables.items():
        monkeypatch.setenv(name, value)


def failure(cloud, name, **changes):
    """The constructor's error. It must leave nothing behind."""
    before = cloud.everything()
    with pytest.raises((ClusterError, InputError)) as caught:
        EC2Cluster(name=name, **SCRIPT | {"environment": "requirements.txt"} | changes)
    assert cloud.everything() == before
    return caught.value


def test_a_script_computes_scales_and_leaves_nothing(cli, cloud, monkeypatch, slow):
    before = cloud.everything()

    def patience(dask_scheduler):
        return dask_scheduler.no_workers_timeout

    def wait_for_ever(dask_scheduler):  # a command can take more than 8 s to start
        dask_scheduler.periodic_callbacks["daskops"].stop()
        dask_scheduler.no_workers_timeout = None

    async def as_in_a_notebook():
        return EC2Cluster(
            **SCRIPT,
            environment=None,
            env_vars={"SEED": 7},
            extra_bootstrap=["echo '$HOME {{ 1 }}' >> /opt/greeting"],
            scheduler_options={"no_workers_timeout": "8s"},
        )

    with asyncio.run(as_in_a_notebook()) as cluster, Client(cluster) as client:
        assert dd.from_dict({"x": range(10)}, npartitions=3).x.mean().compute() == 4.5
        seen = client.run(lambda: (__import__("os").environ["SEED"], open("/opt/greeting").read()))  # noqa: SIM115, PTH123
        assert list(seen.values()) == [("7", "$HOME {{ 1 }}\n")] * 3
        assert "Launching 3 workers" in (logs := cluster.get_logs())["Cluster"] and len(logs) == 5
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"Bokeh" in direct.open(client.dashboard_link).read()
        assert cluster.dashboard_link in cluster._repr_html_()

        with pytest.raises(InputError, match="from_name"):
            EC2Cluster(name=cluster.name)
        with pytest.raises(NoValidWorkerError, match="GPU"):
            client.submit(abs, -1, resources={"GPU": 1}).result(60)

        cluster.scale(0)
        if slow:
            with EC2Cluster.from_name(cluster.name, shutdown_on_close=True) as other:
                cloud.fault("late-boot", 15)  # longer than tasks otherwise wait for a worker
                other.adapt(minimum=1, maximum=1)
                eventually(lambda: client.run_on_scheduler(patience) is None)
                assert client.submit(abs, -2).result(180) == 2
                other.wait_for_workers(1, timeout=10)
            eventually(lambda: len(cloud.instances(cluster.name)) == 1)

        client.run_on_scheduler(wait_for_ever)
        with cli.start("autoscale", "--name", cluster.name, "--max", "1", "--yes") as command:
            tasks = client.map(time.sleep, [0.1] * 50, pure=False)
            read_until(command, "Launching 1 worker")
            client.gather(tasks)
            command.send_signal(signal.SIGINT)
            assert "is still running" in command.communicate()[1] and command.returncode == 0
        del tasks

        adapting = cluster.adapt(minimum=0, maximum=2, wait_count=3)
        eventually(lambda: len(cloud.instances(cluster.name)) == 1)
        assert [size for _, size in adapting.log] == [0]
        monkeypatch.setenv("AWS_REGION", "eu-west-1")  # as a notebook may, later on
    assert cloud.everything() == before


def test_it_is_awaited_and_is_destroyed_when_python_exits(cli, cloud):
    before = cloud.everything()
    result = cli.python("""if True:
        import asyncio, json, distributed, daskops
        async def main():
            cluster = await daskops.EC2Cluster(environment="requirements.txt", asynchronous=True)
            await cluster.scale(1)
            async with distributed.Client(cluster, asynchronous=True) as client:
                print(json.dumps(await client.submit(pow, 2, 10)))
        asyncio.run(main())
    """)
    assert json.loads(result.out) == 1024
    assert cloud.everything() == before


def test_a_misspelt_option_is_named_before_anything_is_launched(cloud):
    error = failure(cloud, "typo", worker_options={"memory_limt": "1GB"})
    assert "no option memory-limt. Did you mean memory-limit?" in str(error)
    gpus = {"instance_type": "g4dn.xlarge", "worker_class": "dask_cuda.CUDAWorker"}
    error = failure(cloud, "typo", worker_options={"rmm-manged-memory": True}, **gpus)
    assert "Did you mean rmm-managed-memory?" in str(error)


def test_no_driver(cloud):
    gpus = {"instance_type": "g4dn.xlarge", "worker_class": "dask_cuda.CUDAWorker", "n_workers": 1}
    error = failure(cloud, "driverless", worker_options={"rmm-managed-memory": True}, **gpus)
    assert "no NVIDIA driver is installed" in error.report.rows[0].error.message
    assert [row.status for row in error.report.rows] == ["failed"] * 2


@pytest.mark.slow
def test_workers_that_cannot_reach_the_scheduler(cloud):
    with cloud.workers_behind("cut-off", "output", "tcp dport 8786 drop"):
        error = failure(cloud, "cut-off", n_workers=1)
    assert "0 of 1 workers registered" in str(error)
    assert "timed out" in error.logs["node-1"].lower()


@pytest.mark.slow
def test_workers_that_cannot_reach_each_other(cloud):
    rule = f"ip daddr {network.PRIVATE} tcp dport != {{ 8786, 8790, 8791 }} ct state new reject"
    with cloud.workers_behind("apart", "output", f"oifname eth0 {rule}"):
        error = failure(cloud, "apart", n_workers=2)
    assert [row.status for row in error.report.rows] == ["ready", "failed", "failed"]
    assert "another node" in str(error) or "cannot fetch data" in str(error)
