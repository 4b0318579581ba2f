"""Faults that other files hold in their usual form, as other authors write them."""

from pulumi_batchml.core.kube.pod_security import ENFORCE_LABEL
from pulumi_batchml.core.kube.resources import NEURON
from pulumi_batchml.integrations.kueue.keys import KUEUE_QUEUE
from tests.rules.cases import kueue, node_classes, ranks, volumes
from tests.rules.cases.case import BARE, VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import GPU, edited, one_of, pod, vcjob

case, bare = on(VOLCANO), on(BARE)
FAMILY = "karpenter.k8s.aws/instance-family"
VAULT = "vault.hashicorp.com/agent-"
ALONE = c.job(pod(), pods=1)
NOWHERE = edited(vcjob(), "metadata.namespace", None)
LARGE = vcjob(1, pod(c.SIZE | {"memory": "900Gi"}))


def allowing(key, *values):
    rest = [one_of(c.CAPACITY, "on-demand"), one_of(c.ZONE, "us-west-2a")]
    return c.pool(node={"requirements": [one_of(key, *values), *rest]})


def asking(device):
    size, mount = {"cpu": "1", device: "1"}, {"name": "shm", "mountPath": "/dev/shm"}
    return vcjob(template=pod(size, container={"volumeMounts": [mount]}, volumes=[c.SHM]))


def in_web(kind, **spec):
    return c.obj("v1", kind, "limits", "web", spec=spec)


def default_namespace(labels):
    return c.obj("v1", "Namespace", "default", None, labels)


def with_vault(**marks):
    annotations = {VAULT + key.replace("_", "-"): value for key, value in marks.items()}
    return c.job(pod(annotations=c.PROTECTED | annotations), pods=1)


def nightly(own=None, of_jobs=None):
    template = {"metadata": {"labels": of_jobs or {}}, "spec": ALONE["spec"]}
    spec = {"schedule": "0 1 * * *", "jobTemplate": template}
    return c.obj("batch/v1", "CronJob", "train", "ml", own, spec=spec)


def in_turns(job):
    return edited(job, "spec.parallelism", 2)


def serving(flags):
    return ranks.lws(f"python3 -m sglang.launch_server --trust-remote-code {flags}")


TORCHRUN = ranks.indexed(ranks.C10D.format("train-0.peers"))
SIZED = ranks.indexed(env=[ranks.variable("WORLD_SIZE", "4")])

CASES = [
    *(
        case("gang-pool-has-no-machine", severity, allowing(key, bad), allowing(key, good), vcjob())
        for severity, key, bad, good in (
            ("warning", FAMILY, "p4", "p4d"),
            ("warning", "node.kubernetes.io/instance-type", "g5.2xl", "g5.2xlarge"),
        )
    ),
    case(
        "gang-matches-pool",
        "error",
        node_classes.selecting(FAMILY, "p4"),
        node_classes.selecting(FAMILY, "p4d"),
        allowing(FAMILY, "g5", "p4d"),
    ),
    case("gang-pod-fits-node", "error", asking(NEURON), vcjob()),
    case("gang-pod-fits-node", "warning", asking("amd.com/gpu"), vcjob()),
    case(
        "pod-meets-limit-range",
        "warning",
        NOWHERE,
        vcjob(),
        in_web("LimitRange", limits=[{"type": "Container", "max": {"memory": "8Gi"}}]),
    ),
    case(
        "gang-fits-resource-quota",
        "warning",
        NOWHERE,
        vcjob(),
        in_web("ResourceQuota", hard={f"requests.{GPU}": 2}),
    ),
    case(
        "pod-security-baseline",
        "warning",
        edited(NOWHERE, "spec.tasks.0.template.spec.hostPID", True),
        NOWHERE,
        default_namespace({ENFORCE_LABEL: "baseline"}),
    ),
    *(
        case(rule, "warning", NOWHERE, vcjob(), default_namespace(labels))
        for rule, labels in (
            ("pod-security-restricted", {ENFORCE_LABEL: "restricted"}),
            ("mesh-sidecar-in-job", {"istio-injection": "enabled"}),
        )
    ),
    bare(
        "mesh-sidecar-in-job",
        "warning",
        with_vault(inject="true"),
        with_vault(inject="true", pre_populate_only="true"),
    ),
    case(
        "volume-claim-exists",
        "warning",
        edited(volumes.claim(volumes.MANY, kind="efs"), "metadata.namespace", "web"),
        volumes.claim(volumes.MANY, kind="efs"),
        vcjob(1, volumes.mounting("data")),
    ),
    *(
        bare("kueue-kind-unmanaged", "warning", bad, good, kueue.queues())
        for bad, good in (
            (nightly(own=kueue.QUEUED), nightly(of_jobs=kueue.QUEUED)),
            (kueue.queued(ALONE, {}, {KUEUE_QUEUE: "team"}), kueue.queued(ALONE)),
        )
    ),
    bare("kueue-queue-active", "warning", kueue.queues()[1:], kueue.queues(), kueue.job()),
    *(
        bare("world-size-matches-pods", "warning", in_turns(job), job, ranks.service())
        for job in (TORCHRUN, SIZED)
    ),
    bare("world-size-matches-pods", "warning", serving("--nnodes 2"), serving("--nnodes 4")),
    bare(
        "processes-match-gpus",
        "warning",
        serving("--tp 4 --pipeline-parallel-size 2"),
        serving("--tp 4"),
    ),
    case(
        "processes-match-gpus",
        "warning",
        ranks.launching("mpirun python train.py", slotsPerWorker=8),
        ranks.launching("mpirun -np 4 python train.py", slotsPerWorker=8),
    ),
]
