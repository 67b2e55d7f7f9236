"""What follows from a GPU instance type: the image, the CUDA version and the head."""

from daskops.ec2 import hardware, images
from daskops.ec2.hardware import Hardware
from daskops.model.errors import InputError
from daskops.pipeline.cluster import Cluster
from daskops.spec import layers
from daskops.spec.schema import Spec

# The newest CUDA that each image's driver runs, whether it has one or gets one from gpu_driver.
CUDA = {images.DEEP_LEARNING: "13.0", "ubuntu-24.04": "13.0", "debian-13": "12.4"}
OLDEST_CUDA = "12.2"  # Debian 12's. CUDA 12 also runs on every newer driver.
SMALLEST = {"x86_64": "g4dn.xlarge", "arm64": "g5g.xlarge"}
TOO_OLD = ("K80", "K520", "M60")
VOLTA = ("V100",)  # which the open kernel modules, and CUDA 13, have left behind
BLACKWELL = ("B200", "B300", "RTX PRO")
ON_NVSWITCH = ("A100", "H100", "H200", *BLACKWELL[:2])
WORKS = f"Leave `image` out, or set it to {images.DEEP_LEARNING}."


def in_use(spec: Spec, group: str | None, machine: Hardware) -> int:
    """How many of a machine's GPUs get a worker. A head's serve its scheduler and notebooks."""
    if spec.gpu.cuda is None or not machine.gpu.startswith("NVIDIA"):
        return 0
    asked = spec.group(group).gpus if group else None
    return machine.gpus if asked is None else asked


def image_for(spec: Spec, machine: Hardware, used: int) -> str:
    if "image" in spec.model_fields_set or not used or _is(machine, VOLTA):
        return spec.image
    return images.DEEP_LEARNING


def check_image(name: str, machine: Hardware, used: int, image: str) -> None:
    """Refuse, before it is billed, a stock image on which gpu_driver could only give up."""
    if not used or image == images.DEEP_LEARNING or image not in images.STOCK:
        return
    if image == "al2023":
        problem = "daskops installs NVIDIA's driver only on Debian and Ubuntu"
    elif machine.gpus == 8 and _is(machine, ON_NVSWITCH):
        problem = "its GPUs are joined by NVSwitch, which needs more than the driver"
    elif image.startswith("debian") and _is(machine, BLACKWELL):
        problem = f"Debian's driver is too old for its {machine.gpu}"
    else:
        return
    raise InputError(f"{name} cannot run on {image}: {problem}. {WORKS}")


def settle(cluster: Cluster, choose_head: bool = True) -> dict[str, Hardware]:
    """Write into the spec what GPU groups imply. Return the hardware of those groups' types."""
    spec, say = cluster.spec, cluster.observer.say
    machines = gpu_types(cluster)
    if not (machines or (spec.instances and spec.group(None).gpus)):
        return machines
    chosen: layers.Raw = {}
    if spec.gpu.cuda is None:
        versions = [_cuda(cluster, machine) for machine in machines.values()] or [OLDEST_CUDA]
        chosen["gpu"] = {"cuda": min(versions)}
        for name, machine in machines.items():
            say(f"{name} has {machine.gpus} x {machine.gpu}")
        say(f"Adding dask-cuda, for CUDA {min(versions)}")
    if machines and choose_head and not (cluster.head or "type" in spec.head.model_fields_set):
        chosen["head"] = {"type": SMALLEST[next(iter(machines.values())).architecture]}
        say(
            f"The head is a {chosen['head']['type']}, so that its scheduler can load graphs that "
            "hold GPU objects. Set `head.type` for a cheaper one."
        )
    cluster.amend(chosen)
    return machines


def caveat(cluster: Cluster) -> list[str]:
    head = cluster.head
    if head is None or head.gpus or not any(node.gpus for node in cluster.nodes):
        return []
    return [
        "The head has no GPU. Its scheduler cannot load a graph that holds cuDF or CuPy objects, "
        "as dask-cudf's do, and notebooks there cannot receive them. Tasks that use the GPU only "
        "inside a function work."
    ]


def gpu_types(cluster: Cluster) -> dict[str, Hardware]:
    """The types of the groups that run GPU workers."""
    groups = {name: group for name, group in cluster.spec.workers.items() if group.gpus != 0}
    for (
        node
    ) in cluster.nodes:  # a group that runs CPU workers goes on doing so, unless `gpus` is set
        group = groups.get(node.group or "")
        if group and group.gpus is None and not node.gpus and node.instance_type in group.type:
            del groups[str(node.group)]
    if cluster.fleet is None or not groups:
        return {}
    known = hardware.of(cluster.fleet.account, {t for group in groups.values() for t in group.type})
    found: dict[str, Hardware] = {}
    for name, group in groups.items():
        with_gpu = [each for each in group.type if known[each].gpu]
        if group.gpus or with_gpu:
            for each in group.type:
                _check_type(f"workers.{name}", each, known[each], group.gpus)
            if group.nprocs > 1:
                raise InputError(
                    f"workers.{name}: a GPU node runs one worker for each GPU. Drop nprocs."
                )
            found |= {each: known[each] for each in with_gpu}
    return found


def _check_type(key: str, name: str, machine: Hardware, asked: int | None) -> None:
    if not machine.gpu:
        raise InputError(f"{key}: {name} has no GPU. Put it in a group for CPU workers.")
    if not (machine.gpu.startswith("NVIDIA") and machine.gpus) or _is(machine, TOO_OLD):
        what = machine.gpu if machine.gpus else f"share of an {machine.gpu}"
        raise InputError(
            f"{key}: dask-cuda cannot use the {what} of {name}. Choose a type such as g6.xlarge, "
            "or set `gpus: 0` to run CPU workers on it."
        )
    if asked and asked > machine.gpus:
        raise InputError(f"{key}: gpus is {asked}, and {name} has {machine.gpus}.")


def _cuda(cluster: Cluster, machine: Hardware) -> str:
    assert cluster.fleet
    image = image_for(cluster.spec, machine, machine.gpus)
    if image not in images.STOCK:
        account, owner = cluster.fleet.account, cluster.fleet.label.owner
        image = images.find(account, image, machine.architecture, owner).base
    version = CUDA.get(image, OLDEST_CUDA)
    if _is(machine, VOLTA):
        return min(version, "12.9")
    return max(version, "12.8") if _is(machine, BLACKWELL) else version


def _is(machine: Hardware, models: tuple[str, ...]) -> bool:
    return any(model in machine.gpu for model in models)


def builder_variables(spec: Spec, machines: dict[str, Hardware]) -> dict[str, object]:
    """gpu_driver's variables on a builder, which has no GPU to go by."""
    volta = any(_is(machine, VOLTA) for machine in machines.values())
    modules = "proprietary" if volta and spec.gpu.modules == "auto" else spec.gpu.modules
    return {"daskops_gpu_image": bool(machines), "gpu_driver_modules": modules}
