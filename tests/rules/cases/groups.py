"""Kubernetes' own gangs, LeaderWorkerSet's, and objects that reach no pod."""

import json

from tests.rules.cases.case import BARE, VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import PROTECTED, edited, pod

bare, volcano = on(BARE), on(VOLCANO)

JOINS = {"schedulingGroup": {"podGroupName": "train"}}
REFERS = {"workloadRef": {"name": "train", "podGroup": "ranks"}}
GROUP_NAME = {"scheduling.k8s.io/group-name": "train"}
IN_QUEUE = {"scheduling.volcano.sh/queue-name": "training"}
ON_VOLCANO = pod(annotations=PROTECTED | IN_QUEUE, schedulerName="volcano")


def policy(count):
    return {"gang": {"minCount": count}} if count else {"basic": {}}


def native_group(count=4, name="train", namespace="ml"):
    spec = {"schedulingPolicy": policy(count)}
    return c.obj("scheduling.k8s.io/v1alpha2", "PodGroup", name, namespace, spec=spec)


def workload(count=4, part="ranks"):
    spec = {"podGroups": [{"name": "other", "policy": policy(9)}]}
    spec["podGroups"].append({"name": part, "policy": policy(count)})
    return c.obj("scheduling.k8s.io/v1alpha1", "Workload", "train", "ml", spec=spec)


def bare_pods(count, template):
    return [
        c.obj("v1", "Pod", f"rank-{n}", "ml", annotations=PROTECTED, spec=template["spec"])
        for n in range(count)
    ]


def job_set(first, then):
    waits = [{"name": "first", "status": "Ready"}]
    jobs = [
        c.replicated("first", pod(schedulingGroup={"podGroupName": first}), replicas=2),
        c.replicated("then", pod(schedulingGroup={"podGroupName": then}), replicas=2),
    ]
    spec = {"replicatedJobs": [jobs[0], jobs[1] | {"dependsOn": waits}]}
    return c.obj("jobset.x-k8s.io/v1alpha2", "JobSet", "train", "ml", spec=spec)


def lws(template=ON_VOLCANO, replicas=1, size=2, **spec):
    group = {"size": size, "leaderTemplate": template, "workerTemplate": template}
    spec = {"replicas": replicas, "leaderWorkerTemplate": group} | spec
    api = "leaderworkerset.x-k8s.io/v1"
    return c.obj(api, "LeaderWorkerSet", "serve", "ml", annotations=IN_QUEUE, spec=spec)


def lws_config(provider=None):
    config = {"apiVersion": "config.lws.x-k8s.io/v1alpha1", "kind": "Configuration"}
    config |= {"gangSchedulingManagement": {"schedulerProvider": provider}} if provider else {}
    data = {"controller_manager_config.yaml": json.dumps(config)}
    return c.obj("v1", "ConfigMap", "lws-manager-config", "lws-system", data=data)


def replica_set(template, **metadata):
    spec = {"replicas": 4, "template": template}
    return c.obj("apps/v1", "Deployment", "ranks", "ml", **metadata, spec=spec)


def unindexed(nodes):
    command = ["torchrun", nodes, "--rdzv-backend=c10d", "--rdzv-endpoint=etcd:2379", "train.py"]
    return edited(c.job(pod(container={"command": command})), "spec.completionMode", None)


def budget(labels, name="keep", namespace="ml"):
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": labels}}
    return c.obj("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec)


NATIVE_JOB, OLDER_JOB = c.job(pod(**JOINS)), c.job(pod(**REFERS))
MANAGED = lws_config("volcano")
MEMBER = pod(annotations=PROTECTED | GROUP_NAME, schedulerName="volcano")
LABELLED = edited(c.vcjob(template=pod(labels={"app": "llama"})), "metadata.labels", {"run": "a"})
EXCEEDS, EXISTS = "gang-min-exceeds-replicas", "gang-podgroup-exists"
SELECTS = "disruption-budget-selects-pods"

CASES = [
    volcano("gang-has-group", "warning", c.pytorch(policy={}), c.pytorch()),
    bare(
        "gang-grouping-known",
        "warning",
        *(c.job(pod(schedulerName="in-house"), pods) for pods in (2, 1)),
        c.daemon_set(),
        complete=True,
    ),
    bare("gang-has-group", "warning", unindexed("--nnodes=4"), unindexed("--nnodes=1")),
    volcano(
        "gang-scheduler-name", "warning", c.vcjob(schedulerName="default-scheduler"), c.vcjob()
    ),
    bare("gang-has-group", "warning", native_group(None), native_group(), NATIVE_JOB),
    bare("gang-has-group", "warning", workload(None), workload(), OLDER_JOB),
    bare(EXCEEDS, "error", native_group(5), native_group(), NATIVE_JOB),
    bare(EXCEEDS, "error", workload(5), workload(), OLDER_JOB),
    bare(EXCEEDS, "warning", native_group(5), native_group(), bare_pods(4, pod(**JOINS))),
    bare(
        EXCEEDS,
        "error",
        c.pytorch(template=pod(**JOINS), master=pod(), policy={}),
        c.pytorch(template=pod(**JOINS), policy={}),
        native_group(),
    ),
    bare("gang-min-partial", "warning", native_group(3), native_group(), NATIVE_JOB),
    bare(EXISTS, "warning", native_group(namespace="web"), native_group(), NATIVE_JOB),
    bare(EXISTS, "error", workload(part="rank"), workload(), OLDER_JOB),
    bare(
        "gang-no-depends-on",
        "error",
        [job_set("train", "train"), native_group()],
        [job_set("a", "b"), native_group(2, "a"), native_group(2, "b")],
    ),
    bare(
        "gang-pool-limit-fits-gang",
        "error",
        [replica_set(pod(**JOINS)), native_group(), c.pool(limits={c.GPU: 3})],
        [replica_set(pod(**JOINS)), native_group()],
    ),
    volcano("gang-has-group", "warning", lws_config(), MANAGED, lws()),
    volcano("gang-has-group", "warning", lws(pod()), lws(startupPolicy="LeaderReady"), MANAGED),
    volcano("gang-fits-queue", "error", lws(size=9), lws(size=8), MANAGED),
    volcano("lws-replicas-fit-quota", "warning", lws(replicas=5), lws(replicas=4), MANAGED),
    bare("lws-replicas-fit-quota", "warning", lws(pod(), 400, 1), lws(pod(), 8, 1)),
    volcano(
        "podgroup-has-pods",
        "warning",
        c.job(ON_VOLCANO, name="ranks"),
        c.job(MEMBER, name="ranks"),
        c.pod_group(queue="training"),
    ),
    volcano(
        "podgroup-has-pods",
        "warning",
        replica_set(pod(), annotations=GROUP_NAME),
        replica_set(pod()),
        c.pod_group(queue="training"),
    ),
    bare("podgroup-has-pods", "warning", c.job(pod()), NATIVE_JOB, native_group()),
    volcano(SELECTS, "warning", budget({"run": "a"}), budget({"app": "llama"}), LABELLED),
    volcano(SELECTS, "warning", budget({"app": "lama"}), budget({"app": "web"}), LABELLED),
    volcano(
        SELECTS,
        "warning",
        budget({"volcano.sh/job-name": "train"}, namespace="web"),
        budget({"volcano.sh/job-namespace": "ml"}, "train"),
        LABELLED,
    ),
]
