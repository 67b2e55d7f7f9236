"""EC2Cluster's arguments, and when it adapts."""

import pytest

from daskops import EC2Cluster, InputError
from daskops.api.adaptive import Demand, Policy
from daskops.api.arguments import spec_of
from daskops.pipeline.variables import arguments
from daskops.spec.schema import Spec


def test_dask_cloudproviders_arguments_keep_their_meanings():
    given = {
        "region": "eu-west-1",
        "availability_zone": "eu-west-1b",
        "instance_type": "m6i.large",
        "worker_instance_type": "g6.xlarge",
        "security_groups": ["sg-0a"],
        "filesystem_size": 200,
        "iam_instance_profile": {"Arn": "arn:aws:iam::1:instance-profile/lab"},
        "instance_tags": {"cost.centre": 7},
        "use_private_ip": True,
        "spot": True,
        "auto_shutdown": False,
        "worker_class": "dask_cuda.CUDAWorker",
        "worker_options": {
            "rmm-managed-memory": True,
            "rmm_pool_size": "2GB",
            "enable_cudf_spill": False,
            "resources": {"big": 2},
            "nthreads": 3,
        },
    }
    spec = Spec(**spec_of(given))
    group = spec.workers["default"]
    assert (spec.head.type, group.type, group.count) == (["m6i.large"], ["g6.xlarge"], 0)
    assert (spec.environment, spec.tags, spec.idle_timeout) == (
        "client",
        {"cost.centre": "7"},
        None,
    )
    assert (spec.network.zones, spec.network.public_ip) == (["eu-west-1b"], False)
    assert (spec.volume.size, spec.instance_profile[-3:]) == (200, "lab")
    assert (group.spot, group.nthreads) == (True, 3)
    assert arguments(group, gpu=True) == [
        "--disable-cudf-spill",
        "--resources=GPU=1,big=2.0",
        "--rmm-managed-memory",
        "--rmm-pool-size=2GB",
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"docker_image": "rapidsai/base"}, "docker_image: .* environment="),
        ({"env_vars": {"EXTRA_PIP_PACKAGES": "s3fs"}}, "EXTRA_PIP_PACKAGES .* environment="),
        ({"n_worker": 3}, "Did you mean n_workers"),
        ({"protocol": "ucx"}, "ucx is not supported"),
        ({"scheduler_options": {"port": 1}}, "cannot set port"),
        ({"worker_options": {"name": "x"}}, "daskops sets this option itself"),
        ({"n_workers": -1}, "EC2Cluster: workers.default.count"),
    ],
)
def test_an_argument_that_cannot_be_honoured_raises_before_aws_is_called(given, message):
    with pytest.raises(InputError, match=message):
        EC2Cluster(**given)


def follow(wishes, minimum=0, maximum=5, present=0):
    """Each change, as (second, size), for a scheduler that is asked once a second."""
    policy, changes = Policy(minimum, maximum, patience=60), []
    for second, wanted in enumerate(wishes):
        if (size := policy.decide(Demand(wanted, present, present), second)) is not None:
            changes.append((second, present := size))
    return changes


def test_it_follows_the_target_within_its_bounds():
    assert follow([99] * 10 + [0] * 100, minimum=1) == [(0, 1), (2, 5), (70, 1)]
    assert follow([0], present=8) == [(0, 5)]


def test_work_that_comes_and_goes_does_not_make_it_flap():
    assert follow(([3] * 5 + [0] * 40) * 10) == [(1, 3)]
    assert follow([0, 4, 0, 0, 4, 0]) == []


def test_a_machine_without_workers_is_not_taken_for_a_spare():
    policy = Policy(0, 5, patience=60)
    assert [policy.decide(Demand(2, 3, 1), second) for second in range(2)] == [None, 3]
