"""A state folder and tags as release 0.1.0 wrote them."""

from types import SimpleNamespace

from support.mocked import cluster_of

from daskops.environment.client import Client
from daskops.pipeline import restarts
from daskops.pipeline.locking import Locking
from daskops.pipeline.plan import Plan, plan

SPEC = {
    "name": "old",
    "head": {"type": "m7i.large"},
    "workers": {"default": {"count": "1", "type": "r7i.large", "options": {"resources": "a=1"}}},
    "network": {"security_groups": ["sg-0abc"]},
}
LOCK = {"platform": "linux-64", "packages": [], "head_packages": [], "tools": {}}


def test_it_opens_whole_and_its_nodes_are_due_for_provisioning(aws):
    ids = []
    for first, (role, kind) in enumerate([("head", "m7i.large"), ("worker", "r7i.large")]):
        values = {"cluster": "old", "id": "0123456789ab", "owner": aws.caller, "format": "1"}
        values |= {"role": role, "first": str(first), "user": "admin"}
        tags = [{"Key": f"daskops:{key}", "Value": value} for key, value in values.items()]
        reply = aws.ec2.run_instances(
            ImageId="ami-02",
            InstanceType=kind,
            MinCount=1,
            MaxCount=1,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
        )
        ids.append(reply["Instances"][0]["InstanceId"])
    folder = cluster_of(name="old").folder
    folder.write("id", "0123456789ab\n")
    folder.save("applied.json", {"file": SPEC, "path": "/lab/cluster.yaml", "spec": SPEC})
    folder.save("locks.json", {"request": "r", "client": "c", "platforms": {"linux-64": LOCK}})
    none = {"platform": "linux-64", "scheduler": None, "jupyter": None, "worker": None}
    running = {ids[0]: none | {"scheduler": "1", "jupyter": "1"}, ids[1]: none | {"worker": "2"}}
    folder.save("running.json", {"nodes": running})

    cluster = cluster_of(name="old")
    group = cluster.spec.workers["default"]
    assert (group.count, group.type, group.options) == (1, ["r7i.large"], {"resources": "a=1"})
    assert cluster.spec.network.security_groups == ["sg-0abc"]
    assert plan(cluster.spec, cluster.nodes) == Plan()
    locking = Locking(cluster, Client.this_interpreter(), keep=True)
    head = SimpleNamespace(host=SimpleNamespace(service_files=""))
    assert [node.id for node in restarts.behind(cluster, locking, head)] == ids
