"""Kueue's queues, cohorts and flavors."""

import json

from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.resources import EFA, GPU
from pulumi_batchml.integrations.kueue import keys
from tests.rules.cases.case import YUNIKORN, on
from tests.support import clusters as c

API = "kueue.x-k8s.io/v1beta2"
QUEUED = {keys.KUEUE_QUEUE: "team"}
PYTORCH = "kubeflow.org/pytorchjob"


def flavor(name="a10g", **spec):
    return c.obj(API, "ResourceFlavor", name, spec={"nodeLabels": {"pool": "gpu"}} | spec)


def groups(gpus=8, flavors=("a10g",), more=(), **limits):
    """`limits` are those on GPUs."""
    quotas = [
        {"name": "cpu", "nominalQuota": 200},
        {"name": "memory", "nominalQuota": "800Gi"},
        {"name": GPU, "nominalQuota": gpus, **limits},
        *({"name": name, "nominalQuota": "1Ti"} for name in more),
    ]
    listed = [{"name": name, "resources": quotas} for name in flavors]
    return [{"coveredResources": [one["name"] for one in quotas], "flavors": listed}]


def cluster_queue(quotas=None, name="shared", **spec):
    base = {"namespaceSelector": {}, "resourceGroups": quotas or groups()}
    return c.obj(API, "ClusterQueue", name, spec=base | spec)


def cohort(name, quotas=None, parent=None):
    return c.obj(API, "Cohort", name, spec={"resourceGroups": quotas, "parentName": parent})


def local_queue(name="team", namespace="ml", **spec):
    return c.obj(API, "LocalQueue", name, namespace, spec={"clusterQueue": "shared"} | spec)


def queues(gpus=8):
    return [flavor(), cluster_queue(groups(gpus)), local_queue()]


def config(*frameworks, **fields):
    written = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **fields}
    text = json.dumps(written | {"integrations": {"frameworks": ["batch/job", *frameworks]}})
    return c.obj("v1", "ConfigMap", "kueue-manager-config", data={"config.yaml": text})


def queued(obj, labels=QUEUED, annotations=None):
    return merge_patch(obj, {"metadata": {"labels": labels, "annotations": annotations}})


def job(pods=4, labels=QUEUED, **pod):
    return queued(c.job(c.pod(**pod), pods), labels)


def pytorch(labels=QUEUED, **options):
    return queued(c.pytorch(policy={}, **options), labels)


def ray_spec(params=True, **spec):
    own = {"rayStartParams": {}} if params else {}
    return merge_patch(c.ray_spec(own, **spec), {"headGroupSpec": own})


def ray_job(annotations=None, **spec):
    spec = {"rayClusterSpec": ray_spec()} | spec
    return queued(c.ray_job({}, **spec), annotations=annotations)


def spark(**spec):
    own = {"batchScheduler": None, "batchSchedulerOptions": None, "mode": "cluster"}
    return queued(c.spark(**own | spec))


def namespace(**labels):
    return c.obj("v1", "Namespace", "ml", labels=labels)


def limit_range(**requests):
    limits = [{"type": "Container", "defaultRequest": requests}]
    return c.obj("v1", "LimitRange", "defaults", "ml", spec={"limits": limits})


def member(index):
    labels = QUEUED | {keys.POD_GROUP_LABEL: "train"}
    return c.obj("v1", "Pod", f"train-{index}", "ml", labels, spec=c.pod()["spec"])


def replica_set(kind):
    spec = {"replicas": 9, "template": c.pod()}
    return c.obj("apps/v1", kind, "serve", "ml", QUEUED, spec=spec)


def cron(pods):
    template = {"metadata": {"labels": QUEUED}, "spec": job(pods)["spec"]}
    return c.obj("batch/v1", "CronJob", "nightly", "ml", spec={"jobTemplate": template})


def lender(gpus=8, name="other", parent="all", limits=None, **spec):
    return cluster_queue(groups(gpus, **limits or {}), name, cohortName=parent, **spec)


def borrower(gpus=2, **limits):
    return cluster_queue(groups(gpus, **limits), cohortName="all")


POOLS = [c.pool(limits={GPU: 64}), c.node_class(), c.daemon_set()]
JOB = job()
case = on([*POOLS, *queues(), JOB])
other = on([*POOLS, *queues()])
on_yunikorn = on([*YUNIKORN, *queues(), local_queue("default")])

STORAGE = "ephemeral-storage"
RESERVED = {"key": "reserved", "effect": "NoSchedule"}
BY_TEAM = cluster_queue(namespaceSelector={"matchLabels": {"team": "ml"}})
CHECKED = cluster_queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
CHECK = c.obj(API, "AdmissionCheck", "budget", spec={"controllerName": "example.com/budget"})
TOPOLOGY = c.obj(API, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]})
IN_RACK = c.PROTECTED | {keys.TOPOLOGY_LEVELS[0]: "rack"}
URGENT = job(labels=QUEUED | {keys.PRIORITY_LABEL: "urgent"})
SLICES = {"input": GPU, "strategy": "Replace", "outputs": {GPU: 3}}
AUTOSCALED = ray_spec(enableInTreeAutoscaling=True)
SUSPENDED = pytorch(runPolicy={"suspend": True})
RECLAIMS = {"reclaimWithinCohort": "Any"}
OLD = "kueue.x-k8s.io/v1beta1"
ZONES = [
    c.pool(zones=("us-west-2a", "us-west-2b")),
    flavor(nodeLabels={ZONE: "us-west-2a"}),
    flavor("next", nodeLabels={ZONE: "us-west-2b"}),
    cluster_queue(groups(flavors=("a10g", "next"))),
]
TWO_FLAVORS = cluster_queue(groups(3, ("a10g", "next")))
IN_GROUP = c.pod(labels=QUEUED | {keys.POD_GROUP_LABEL: "train"})

CASES = [
    other("kueue-kind-unmanaged", "warning", config(), config(PYTORCH), pytorch()),
    other("kueue-kind-unmanaged", "error", config(), config(PYTORCH), SUSPENDED),
    other("kueue-kind-unmanaged", "warning", queued(c.vcjob()), c.vcjob()),
    other("kueue-kind-unmanaged", "warning", queued(c.mpi("v1")), c.mpi("v1")),
    case(
        "kueue-kind-unmanaged",
        "warning",
        namespace(),
        namespace(queued="true"),
        config(managedJobsNamespaceSelector={"matchLabels": {"queued": "true"}}),
    ),
    other("kueue-job-supported", "error", ray_job(shutdownAfterJobFinishes=False), ray_job()),
    other(
        "kueue-job-supported",
        "error",
        ray_job(rayClusterSpec=AUTOSCALED),
        ray_job({keys.ELASTIC: "true"}, rayClusterSpec=AUTOSCALED),
    ),
    other("kueue-job-supported", "error", ray_job(rayClusterSpec=ray_spec(False)), ray_job()),
    other("kueue-job-supported", "error", spark(mode="client"), spark()),
    case("kueue-queue-exists", "warning", job(labels={keys.KUEUE_QUEUE: "taem"}), JOB),
    case("kueue-queue-exists", "error", local_queue(namespace="web"), JOB, complete=True),
    case("kueue-queue-exists", "warning", local_queue(clusterQueue="share"), JOB),
    other("kueue-queue-exists", "warning", local_queue(clusterQueue="share"), local_queue()),
    case(
        "kueue-queue-exists",
        "error",
        [],
        local_queue("default"),
        [config(manageJobsWithoutQueueName=True), job(labels=None)],
        complete=True,
    ),
    case("kueue-queue-active", "error", local_queue(stopPolicy="Hold"), JOB),
    case(
        "kueue-queue-active",
        "error",
        cluster_queue(stopPolicy="HoldAndDrain"),
        cluster_queue(stopPolicy="None"),
    ),
    case(
        "kueue-queue-active",
        "warning",
        [],
        flavor("next"),
        cluster_queue(groups(8, ("a10g", "next"))),
    ),
    case("kueue-queue-active", "error", [], CHECK, CHECKED, complete=True),
    case(
        "kueue-queue-active",
        "error",
        cohort("top", parent="all"),
        cohort("top"),
        [borrower(8), cohort("all", parent="top")],
    ),
    case("kueue-namespace-allowed", "error", cluster_queue(namespaceSelector=None), JOB),
    case("kueue-namespace-allowed", "error", namespace(team="web"), namespace(team="ml"), BY_TEAM),
    case(
        "kueue-priority-class-exists",
        "error",
        [],
        c.obj(API, "WorkloadPriorityClass", "urgent", value=100),
        URGENT,
        complete=True,
    ),
    case(
        "kueue-resource-uncovered",
        "warning",
        [],
        cluster_queue(groups(more=[STORAGE])),
        limit_range(**{STORAGE: "1Gi"}),
    ),
    case(
        "kueue-resource-uncovered",
        "error",
        config(),
        config(resources={"excludeResourcePrefixes": [STORAGE]}),
        job(size=c.SIZE | {STORAGE: "1Gi"}),
    ),
    case(
        "kueue-resource-uncovered",
        "error",
        config(),
        config(resources={"quotaCheckStrategy": "IgnoreUndeclared"}),
        [job(size=c.SIZE | {STORAGE: "1Gi", EFA: "0"})],
    ),
    case(
        "kueue-flavor-allows-pod",
        "error",
        flavor(nodeTaints=[RESERVED]),
        flavor(nodeTaints=[RESERVED], tolerations=[RESERVED]),
    ),
    case("kueue-flavor-allows-pod", "error", flavor(nodeLabels={"pool": "a10g"}), JOB),
    case("kueue-flavor-allows-pod", "error", job(annotations=IN_RACK), JOB),
    case("kueue-gang-fits-quota", "error", job(9), job(8)),
    case("kueue-gang-fits-quota", "error", job(9, None), job(8, None), local_queue("default")),
    other(
        "kueue-gang-fits-quota",
        "error",
        local_queue("default"),
        local_queue("default", stopPolicy="Hold"),
        c.obj(
            "batch/v1",
            "Job",
            "plain",
            "ml",
            spec={"parallelism": 41, "template": c.pod({"cpu": "5"}, restartPolicy="Never")},
        ),
    ),
    case(
        "kueue-gang-fits-quota",
        "error",
        job(9),
        queued(job(9), annotations={keys.MIN_PARALLELISM: "8"}),
    ),
    case(
        "kueue-gang-fits-quota", "error", config(resources={"transformations": [SLICES]}), config()
    ),
    case("kueue-gang-fits-quota", "warning", lender(1), lender(2), borrower()),
    case("kueue-gang-fits-quota", "error", borrower(borrowingLimit=1), borrower(), lender()),
    case(
        "kueue-gang-fits-quota",
        "error",
        lender(limits={"lendingLimit": 1}),
        lender(limits={"lendingLimit": 2}),
        borrower(),
        complete=True,
    ),
    case(
        "kueue-gang-fits-quota",
        "error",
        cohort("all", groups(0, borrowingLimit=1), "top"),
        cohort("all", groups(0, borrowingLimit=2), "top"),
        [borrower(), lender(parent="top")],
        complete=True,
    ),
    # A role cannot be spread over flavors, but a job can.
    other("kueue-gang-fits-quota", "error", JOB, pytorch(), [TWO_FLAVORS, flavor("next")]),
    other("kueue-gang-fits-quota", "error", cluster_queue(groups(3)), [], ray_job()),
    other("kueue-gang-fits-quota", "error", [*map(member, range(9))], [*map(member, range(8))]),
    other("kueue-gang-fits-quota", "error", replica_set("StatefulSet"), replica_set("Deployment")),
    other("kueue-gang-fits-quota", "error", cron(9), cron(8)),
    case(
        "kueue-flavor-matches-pool",
        "error",
        flavor(nodeLabels={"node.kubernetes.io/instance-type": "p5.48xlarge"}),
        flavor(nodeLabels={"node.kubernetes.io/instance-type": "g5.2xlarge"}),
    ),
    case(
        "kueue-flavor-matches-pool",
        "warning",
        flavor(nodeLabels={"pool": "a10g"}),
        flavor(),
        job(nodeSelector=None),
    ),
    case(
        "kueue-flavor-matches-pool",
        "warning",
        flavor("next", nodeLabels={ZONE: "us-west-2c"}),
        flavor("next"),
        cluster_queue(groups(flavors=("a10g", "next"))),
    ),
    # What a flavor adds to the pods counts in the general rules.
    case(
        "gang-matches-pool",
        "error",
        flavor(),
        flavor(tolerations=c.TOLERATIONS),
        job(nodeSelector=None, tolerations=None),
    ),
    case("kueue-topology-from-zero", "warning", flavor(topologyName="racks"), flavor(), TOPOLOGY),
    other(
        "kueue-flavors-split-gang",
        "warning",
        pytorch(),
        pytorch(template=c.pod(nodeSelector={"pool": "gpu", ZONE: "us-west-2b"})),
        ZONES,
    ),
    case(
        "kueue-reclaim-hits-quota",
        "warning",
        borrower(4),
        borrower(4, borrowingLimit=0),
        lender(preemption=RECLAIMS),
    ),
    other(
        "kueue-elastic-pytorch",
        "warning",
        pytorch(elasticPolicy={"minReplicas": 3, "maxReplicas": 3, "metrics": [{"type": "Pods"}]}),
        pytorch(elasticPolicy={"minReplicas": 3, "maxReplicas": 3}),
    ),
    on_yunikorn(
        "kueue-gates-placeholders", "warning", config("pod"), config(), c.job(c.yunikorn_pod())
    ),
    other("kueue-volcano-pod-group", "warning", c.vcjob(template=IN_GROUP), c.vcjob()),
    other("kueue-pods-queued-singly", "warning", c.vcjob(template=c.pod(labels=QUEUED)), c.vcjob()),
    case(
        "object-valid",
        "error",
        cluster_queue(groups(borrowingLimit=1)),
        borrower(8, borrowingLimit=1),
    ),
    on([*POOLS, flavor(), local_queue(), JOB])(
        "object-valid",
        "error",
        cluster_queue(cohort="all"),
        cluster_queue(cohort="all") | {"apiVersion": OLD},
    ),
    case(
        "object-valid",
        "error",
        c.edited(cluster_queue(), "spec.resourceGroups.0.coveredResources", ["memory", "cpu", GPU]),
        cluster_queue(),
    ),
]
