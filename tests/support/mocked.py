"""The EC2 side against plain moto, with AWS's awkward answers put in by hand. Nothing boots."""

from pathlib import Path

from botocore.exceptions import ClientError

from daskops.model.observer import Observer
from daskops.pipeline import gpus, record
from daskops.pipeline.cluster import opened
from daskops.pipeline.launching import Launcher
from daskops.pipeline.plan import plan
from daskops.spec.load import Request


def cluster_of(**spec):
    spec = {"network": {"allow_from": ["203.0.113.7"]}, "workers": {"default": {}}, **spec}
    with opened(Request(Path("cluster.yaml"), None, spec), Observer(), applying=True) as cluster:
        return cluster


def launch(**spec):
    cluster = cluster_of(**spec)
    cluster.fleet.replay()
    gpus.settle(cluster)
    record.commit(cluster)
    launches = plan(cluster.spec, cluster.nodes).launches
    return cluster, Launcher(cluster, cluster.fleet, launches).launch_all() if launches else {}


def refuse(aws, operation, code, when=lambda params: True):
    def hook(params, **_):
        if when(params):
            raise ClientError({"Error": {"Code": code, "Message": "no"}}, operation)

    aws.ec2.meta.events.register(f"provide-client-params.ec2.{operation}", hook)


def names(cluster):
    cluster.fleet.refresh()
    return [node.name for node in cluster.nodes]
