"""A node class, and a pool's names, against the pods."""

from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import EFA, GPU, SIZE, node_class, one_of, pod, pool, vcjob

case = on([*VOLCANO, c.volcano_config("allocate"), vcjob()])
BOTTLEROCKET = [{"alias": "bottlerocket@v1.49.0"}]
AUTO_MODE = {"group": "eks.amazonaws.com", "kind": "NodeClass"}
FAMILY = "eks.amazonaws.com/instance-family"
PRIMARY = {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}
SECOND = PRIMARY | {"deviceIndex": 1}
ONLY_EFA = {"interfaceType": "efa-only"}
PUBLIC = node_class(associatePublicIPAddress=True)
DAEMONS = [c.daemon_set("aws-node"), c.daemon_set("kube-proxy")]
WITH_EFA = vcjob(1, pod(SIZE | {EFA: "1"}))


def disks(sizes, **spec):
    mappings = [
        {"deviceName": f"/dev/{name}", "ebs": {"volumeSize": size}} for name, size in sizes.items()
    ]
    return node_class(blockDeviceMappings=mappings, **spec)


def scratch(**source):
    return vcjob(template=pod(volumes=[{"name": "scratch", **source}]))


def auto_pool(*families, key=FAMILY):
    rest = [one_of(c.CAPACITY, "on-demand"), one_of(c.ZONE, "us-west-2a")]
    return pool(node={"nodeClassRef": AUTO_MODE, "requirements": [one_of(key, *families), *rest]})


def auto_class(size):
    spec = {"ephemeralStorage": {"size": size}}
    return c.obj("eks.amazonaws.com/v1", "NodeClass", "default", spec=spec)


def selecting(key, value):
    return vcjob(1, pod(nodeSelector={"pool": "gpu", key: value}))


def cni(delegates):
    env = [{"name": "ENABLE_PREFIX_DELEGATION", "value": delegates}]
    return c.edited(DAEMONS[0], "spec.template.spec.containers.0.env", env)


CASES = [
    case(
        "node-class-scratch-disk",
        "warning",
        disks({"xvda": "200Gi"}, amiSelectorTerms=BOTTLEROCKET),
        disks({"xvda": "4Gi", "xvdb": "200Gi"}, amiSelectorTerms=BOTTLEROCKET),
    ),
    case(
        "node-class-scratch-disk",
        "warning",
        disks({"xvda": "30Gi", "xvdb": "200Gi"}),
        disks({"xvdb": "200Gi"}, userData="mount /dev/xvdb /var/lib/containerd"),
    ),
    case(
        "node-class-scratch-disk",
        "warning",
        disks({"sda1": "200Gi"}),
        disks({"sda1": "200Gi"}, instanceStorePolicy="RAID0"),
    ),
    case(
        "gang-pod-fits-node",
        "error",
        disks({"xvda": "200Gi"}, amiSelectorTerms=BOTTLEROCKET),
        disks({"xvda": "200Gi"}),
        vcjob(template=pod(SIZE | {"ephemeral-storage": "100Gi"})),
    ),
    case(
        "gang-pod-fits-node",
        "error",
        auto_class("80Gi"),
        auto_class("200Gi"),
        [auto_pool("m6i"), vcjob(1, pod({"cpu": "1", "ephemeral-storage": "100Gi"}))],
    ),
    case(
        "gang-scratch-fits-disk",
        "warning",
        node_class(),
        node_class(instanceStorePolicy="RAID0"),
        scratch(emptyDir={"sizeLimit": "100Gi"}),
    ),
    case(
        "gang-scratch-fits-disk",
        "warning",
        scratch(hostPath={"path": "/mnt/k8s-disks/0"}),
        scratch(emptyDir={"sizeLimit": "10Gi"}),
    ),
    case(
        "gang-pod-fits-node",
        "error",
        node_class(kubelet={"maxPods": 2}),
        node_class(kubelet={"maxPods": 3}),
        DAEMONS,
    ),
    case(
        "node-class-max-pods",
        "warning",
        node_class(kubelet={"maxPods": 2}),
        node_class(kubelet={"maxPods": 110}),
    ),
    case(
        "node-class-max-pods",
        "warning",
        cni("false"),
        cni("true"),
        node_class(kubelet={"maxPods": 110}),
    ),
    *(
        case(
            "node-class-interfaces",
            "error",
            node_class(networkInterfaces=bad),
            node_class(networkInterfaces=[PRIMARY, SECOND | ONLY_EFA]),
            pool(types=["p4d.24xlarge"]),
        )
        for bad in (
            [PRIMARY | ONLY_EFA],
            [PRIMARY, PRIMARY],
            [PRIMARY, SECOND | ONLY_EFA, PRIMARY | ONLY_EFA | {"deviceIndex": 2}],
        )
    ),
    case(
        "node-class-public-ip",
        "error",
        pool(types=["p4d.24xlarge"]),
        pool(types=["g5.8xlarge"]),
        [PUBLIC, WITH_EFA],
    ),
    case(
        "node-class-public-ip",
        "error",
        node_class(associatePublicIPAddress=True, networkInterfaces=[PRIMARY, SECOND]),
        node_class(associatePublicIPAddress=False, networkInterfaces=[PRIMARY, SECOND]),
    ),
    case(
        "gang-pool-has-no-machine",
        "warning",
        auto_pool("p6"),
        auto_pool("p9"),
    ),
    case(
        "gang-pool-has-no-machine",
        "error",
        auto_pool("g5", key="karpenter.k8s.aws/instance-family"),
        auto_pool("g5"),
    ),
    case(
        "gang-pool-has-no-machine",
        "error",
        node_class(networkInterfaces=[PRIMARY, SECOND | ONLY_EFA]),
        node_class(networkInterfaces=[PRIMARY]),
    ),
    case("gang-pool-names-types", "warning", auto_pool("g5", "p6"), auto_pool("g5", "p6-b200")),
    case(
        "gang-matches-pool",
        "error",
        auto_pool("p5", "p6"),
        auto_pool("p5", "p6-b200"),
        selecting(c.TYPE, "p6-b200.48xlarge"),
    ),
    case(
        "gang-matches-pool",
        "error",
        selecting("karpenter.k8s.aws/instance-family", "g5"),
        selecting("eks.amazonaws.com/compute-type", "auto"),
        auto_pool("g5"),
    ),
    case(
        "gang-pod-fits-node",
        "warning",
        vcjob(template=pod(SIZE | {"nvidia.com/gpus": "1"})),
        vcjob(template=pod(SIZE | {GPU: "1"})),
    ),
]
