from pulumi_batchml.core.kube.resources import EFA
from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import SIZE, pod, pytorch, vcjob

case = on(VOLCANO)
NO_MASTER = {"pytorchReplicaSpecs": {"Master": None}}


def torchrun(*flags):
    return pod(container={"command": ["torchrun", *flags, "train.py"]})


def elastic(fewest, most, **policy):
    limits = {"minReplicas": fewest, "maxReplicas": most}
    policy = {"queue": "training", **policy}
    return pytorch(5, torchrun("--nnodes=4"), policy=policy, elasticPolicy=limits, **NO_MASTER)


def on_efa(image):
    return vcjob(template=pod(SIZE | {EFA: "1"}, container={"image": image}))


CASES = [
    case(
        "torchrun-nnodes-match",
        "error",
        pytorch(4, torchrun("--nnodes=5")),
        pytorch(4, torchrun("--nnodes=4")),
    ),
    case("gang-min-below-nnodes", "error", elastic(1, 64, minAvailable=1), elastic(4, 4)),
    case("elastic-policy-outranked", "warning", elastic(1, 64), elastic(4, 4)),
    case(
        "torchrun-ranks-meet",
        "error",
        pytorch(template=torchrun(), **NO_MASTER),
        pytorch(template=torchrun()),
    ),
    case(
        "torchrun-ranks-meet",
        "warning",
        vcjob(template=torchrun()),
        vcjob(template=torchrun("--nnodes=1")),
    ),
    case("pytorch-workers-no-address", "warning", pytorch(3, **NO_MASTER), pytorch(2, **NO_MASTER)),
    case(
        "host-network-dns",
        "warning",
        pytorch(template=pod(hostNetwork=True)),
        pytorch(template=pod(hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet")),
    ),
    case(
        "efa-image-lacks-plugin",
        "warning",
        on_efa("pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"),
        on_efa("trainer"),
        [c.pool(types=["g5.8xlarge"]), c.volcano_config("allocate")],
    ),
]
