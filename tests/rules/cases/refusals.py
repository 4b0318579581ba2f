"""Pods that the API server would refuse. The server itself judges the details, in conformance."""

from pulumi_batchml.core.kube.pod_security import ENFORCE_LABEL
from tests.rules.cases.case import VOLCANO, on
from tests.rules.cases.gangs import WHOLE
from tests.rules.cases.namespaces import (
    SAFE_CONTAINER,
    SAFE_POD,
    hardened,
    namespace,
    priority,
    quota,
    service,
)
from tests.rules.cases.volumes import claim, mounting, own_claims
from tests.support import clusters as c
from tests.support.clusters import GPU, SIZE, edited, pod, pytorch, vcjob

case = on(VOLCANO)


def limits(of="Container", name="limits", **item):
    return c.obj("v1", "LimitRange", name, "ml", spec={"limits": [{"type": of, **item}]})


def named(job, name):
    return edited(job, "metadata.name", name)


def by_priority(hard, operator, *classes):
    scope = {"scopeName": "PriorityClass", "operator": operator, "values": list(classes)}
    return quota(hard, scopeSelector={"matchExpressions": [scope]})


def both_roles(**fields):
    return c.spark(driver=fields, executor=fields)


def safe_ray(**spec):
    head = hardened({"cpu": "1", "memory": "1Gi"})
    return c.ray_spec({"template": hardened()}, head, **spec)


NO_CPU_LIMIT = pod(container={"resources": {"limits": {"cpu": None}}})
WITH_INIT = pod(initContainers=[{"name": "fetch", "image": "fetch"}])
FEW_CPUS = {"cpu": 16}
SMALL_DEFAULT = limits(default={"cpu": "500m"})
RESTRICTED = namespace({ENFORCE_LABEL: "restricted"})
FILLS_IN = c.obj(
    "kyverno.io/v1",
    "ClusterPolicy",
    "harden",
    spec={"rules": [{"mutate": {"patchStrategicMerge": SAFE_POD | SAFE_CONTAINER}}]},
)
LIMITS, STATES, FITS = (
    "pod-meets-limit-range",
    "pod-states-quota-resources",
    "gang-fits-resource-quota",
)
SECURITY, SPEC = "pod-security-restricted", "pod-spec-valid"

CASES = [
    case(LIMITS, "error", vcjob(template=NO_CPU_LIMIT), vcjob(), SMALL_DEFAULT),
    case(LIMITS, "error", c.spark(), both_roles(coreLimit="2"), SMALL_DEFAULT),
    case(LIMITS, "error", limits(max={"memory": "23Gi"}), limits(max={"memory": "24Gi"}), vcjob()),
    case(LIMITS, "error", limits(max={"memory": "3Gi"}), limits(max={"memory": "4Gi"}), c.spark()),
    case(LIMITS, "error", limits("Pod", max={"cpu": 5}), limits("Pod", max={"cpu": 6}), vcjob()),
    case(LIMITS, "error", limits("Pod", max={"cpu": 5}), limits(max={"cpu": 5}), service()),
    case(
        LIMITS,
        "error",
        c.train_job(trainer={"resourcesPerNode": {"requests": {"cpu": 1}}}),
        c.train_job(),
        [c.runtime(), limits(maxLimitRequestRatio={"cpu": 2})],
    ),
    # Only the operator's init container is that small, and the operator may have another.
    case(LIMITS, "warning", limits(min={"cpu": "51m"}), limits(min={"cpu": "50m"}), pytorch()),
    case(
        LIMITS,
        "warning",
        SMALL_DEFAULT,
        limits(default={"cpu": 6}),
        [limits(name="other", default={"cpu": 6}), vcjob(template=NO_CPU_LIMIT)],
    ),
    case(
        "gang-pod-fits-node",
        "error",
        limits(default={"memory": "64Gi"}),
        limits(default={"memory": "64Gi"}, defaultRequest={"memory": "1Gi"}),
        vcjob(template=WITH_INIT),
    ),
    case(
        "gang-fits-queue",
        "error",
        limits(default={"cpu": 5}),
        edited(limits(default={"cpu": 5}), "metadata.namespace", "other"),
        [
            c.queue(capability=FEW_CPUS, deserved=FEW_CPUS, guarantee={"resource": FEW_CPUS}),
            vcjob(template=pod({GPU: 1})),
        ],
    ),
    case(
        "claim-meets-limit-range",
        "error",
        limits("PersistentVolumeClaim", max={"storage": "99Gi"}),
        limits("PersistentVolumeClaim", max={"storage": "100Gi"}),
        vcjob(template=own_claims()),
    ),
    case(STATES, "error", vcjob(template=WITH_INIT), vcjob(), quota({"requests.cpu": 64})),
    case(STATES, "error", [], SMALL_DEFAULT, [quota({"cpu": 64}), vcjob(template=WITH_INIT)]),
    case(STATES, "error", c.spark(), both_roles(coreLimit="2"), quota({"limits.cpu": 64})),
    case(STATES, "error", quota({"limits.cpu": 64}), quota({"limits.memory": "1Ti"}), c.spark()),
    case(STATES, "error", quota({"memory": "1Ti"}), quota({"pods": 9}), service()),
    case(FITS, "error", quota({"limits.cpu": 23}), quota({"limits.cpu": 24}), vcjob()),
    case(
        FITS,
        "error",
        limits(default={"cpu": 7}),
        limits(default={"cpu": 6}),
        [quota({"limits.cpu": 24}), vcjob(template=NO_CPU_LIMIT)],
    ),
    case(FITS, "error", quota({"services": 3}), quota({"services": 4}), pytorch()),
    case(FITS, "error", quota({"count/secrets": 0}), quota({"count/secrets": 1}), c.mpi()),
    case(FITS, "error", pytorch(), vcjob(), quota({"count/pytorchjobs.kubeflow.org": 0})),
    case(FITS, "error", quota({"memory": "1Gi"}), quota({"memory": "18Gi"}), c.spark()),
    case(FITS, "warning", quota({"memory": "17Gi"}), quota({"memory": "18Gi"}), c.spark()),
    *(
        case(
            FITS,
            "error",
            vcjob(template=own_claims()),
            vcjob(template=mounting("data")),
            [quota(hard), claim("ReadWriteMany", kind="efs")],
        )
        for hard in (
            {"requests.storage": "399Gi"},
            {"persistentvolumeclaims": 3},
            {"gp3.storageclass.storage.k8s.io/requests.storage": "399Gi"},
        )
    ),
    case(
        FITS,
        "error",
        by_priority({"pods": 3}, "In", "theirs"),
        by_priority({"pods": 3}, "NotIn", "theirs"),
        [priority(0), vcjob(priorityClassName="theirs")],
    ),
    case(
        FITS,
        "warning",
        [],
        priority(0, globalDefault=True),
        [by_priority({"pods": 3}, "NotIn", "theirs"), vcjob()],
    ),
    case(SECURITY, "error", vcjob(), vcjob(template=hardened()), RESTRICTED),
    case(SECURITY, "error", RESTRICTED, namespace({ENFORCE_LABEL: "baseline"}), service()),
    case(SECURITY, "warning", vcjob(), vcjob(template=hardened()), [RESTRICTED, FILLS_IN]),
    case(
        SECURITY,
        "error",
        both_roles(podSecurityContext=SAFE_POD),
        both_roles(podSecurityContext=SAFE_POD, securityContext=SAFE_CONTAINER),
        RESTRICTED,
    ),
    case(
        SECURITY,
        "error",
        c.ray_job(rayClusterSpec=safe_ray(), submitterPodTemplate=None),
        c.ray_job(rayClusterSpec=safe_ray(), submitterPodTemplate=hardened({"cpu": "100m"})),
        RESTRICTED,
    ),
    case(
        SECURITY,
        "error",
        edited(c.ray(), "spec", safe_ray(enableInTreeAutoscaling=True)),
        edited(
            c.ray(),
            "spec",
            safe_ray(
                enableInTreeAutoscaling=True, autoscalerOptions={"securityContext": SAFE_CONTAINER}
            ),
        ),
        RESTRICTED,
    ),
    case(SECURITY, "warning", pytorch(template=hardened()), vcjob(template=hardened()), RESTRICTED),
    case(
        SPEC,
        "error",
        vcjob(template=pod(container={"resources": {"limits": {GPU: None}}})),
        vcjob(template=NO_CPU_LIMIT),
    ),
    case(
        SPEC,
        "error",
        pytorch(template=edited(own_claims(), "spec.volumes", [])),
        pytorch(template=own_claims()),
    ),
    case(
        SPEC,
        "error",
        vcjob(template=pod(SIZE, initContainers=[{"name": "pytorch"}])),
        vcjob(template=WITH_INIT),
    ),
    *(
        case(
            "pod-reference-exists",
            "error",
            [],
            present,
            [*WHOLE, vcjob(template=pod(**{key: "mine"}))],
            complete=True,
        )
        for key, present in {
            "serviceAccountName": c.obj("v1", "ServiceAccount", "mine", "ml"),
            "runtimeClassName": c.obj("node.k8s.io/v1", "RuntimeClass", "mine"),
        }.items()
    ),
    *(
        case("generated-names-valid", "error", named(job, bad), named(job, good), both)
        for job, both, bad, good in (
            (vcjob(), [], "a" * 55, "a" * 54),
            (c.train_job(), c.runtime(), "a" * 49, "a" * 48),
            (c.train_job(), c.runtime(), "llama-3.1", "llama-3-1"),
            (c.ray(), [], "7b", "b7"),
            (c.spark(), [], "a" * 64, "a" * 63),
        )
    ),
    case(
        "generated-names-valid",
        "error",
        c.ray(workers={"groupName": "gpu_workers"}),
        c.ray(workers={"groupName": "GPU-workers"}),
    ),
]
