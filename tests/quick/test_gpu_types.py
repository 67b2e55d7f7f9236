"""What a GPU instance type decides, against plain moto."""

import pytest
from support.mocked import cluster_of, launch

from daskops import InputError
from daskops.pipeline import gpus
from daskops.pipeline.variables import worker_names


def test_a_gpu_type_is_all_that_has_to_be_said(aws):
    cluster, _ = launch(
        workers={"default": {"count": 1}, "big": {"count": 1, "type": "g5.12xlarge"}}
    )
    found = [
        (node.instance_type, node.user, len(worker_names(cluster.spec, node)))
        for node in cluster.nodes
    ]
    assert found == [
        ("g4dn.xlarge", "ubuntu", 0),
        ("m7i.xlarge", "admin", 1),
        ("g5.12xlarge", "ubuntu", 4),
    ]
    assert cluster.spec.gpu.cuda == "13.0" and gpus.caveat(cluster) == []


@pytest.mark.parametrize(
    ("group", "spec", "cuda"),
    [
        ({"type": "g6.xlarge"}, {"image": "debian-13"}, "12.4"),
        ({"type": "p3dn.24xlarge"}, {}, "12.4"),
        ({"type": "g6.xlarge"}, {"image": "ami-03"}, "12.2"),
        ({"type": "g6.xlarge", "gpus": 0}, {}, None),
    ],
)
def test_cuda_is_what_the_images_driver_runs(aws, group, spec, cuda):
    cluster = cluster_of(workers={"default": group}, **spec)
    gpus.settle(cluster)
    assert cluster.spec.gpu.cuda == cuda


@pytest.mark.parametrize(
    ("group", "image", "message"),
    [
        ({"type": "g6.xlarge"}, "al2023", "only on Debian and Ubuntu.*deep-learning"),
        ({"type": "p4d.24xlarge"}, "debian-13", "NVSwitch.*deep-learning"),
        ({"type": "g6f.large"}, "debian-13", "share of an NVIDIA L4"),
        ({"type": ["g6.xlarge", "m7i.large"]}, "debian-13", "m7i.large has no GPU"),
        ({"type": "g6.xlarge", "nprocs": 2}, "debian-13", "one worker for each GPU"),
    ],
)
def test_what_cannot_work_is_refused_before_launch(aws, group, image, message):
    with pytest.raises(InputError, match=message):
        launch(workers={"default": group}, image=image)
    assert cluster_of().nodes == []


def test_a_group_that_runs_cpu_workers_on_gpu_machines_goes_on_doing_so(aws):
    launch(workers={"default": {"type": "g6.xlarge", "nprocs": 2, "gpus": 0}})
    cluster, _ = launch(workers={"default": {"type": "g6.xlarge", "count": 3, "gpus": None}})
    assert [node.gpus for node in cluster.nodes] == [0] * 4 and cluster.spec.gpu.cuda is None
