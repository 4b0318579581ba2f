"""Policies that select nothing, groups that cannot grow, and queues against their parents."""

import json

from tests.rules.cases.case import BARE, KAI, VOLCANO, YUNIKORN, on
from tests.support import clusters as c
from tests.support.clusters import GPU, edited

bare, volcano, kai, yunikorn = on(BARE), on(VOLCANO), on(KAI), on(YUNIKORN)

JOB = c.vcjob(task={"minAvailable": 4})
POLICY = c.propagation(JOB)
SELECTOR = "spec.resourceSelectors.0"
NOTHING, CLUSTERS = "karmada-policy-selects-nothing", "karmada-clusters-exist"


def selecting(**keys):
    return edited(POLICY, SELECTOR, POLICY["spec"]["resourceSelectors"][0] | keys)


def override(name="train", target="east"):
    spec = {
        "resourceSelectors": selecting(name=name)["spec"]["resourceSelectors"],
        "overrideRules": [{"targetCluster": {"clusterNames": [target]}}],
    }
    return c.obj("policy.karmada.io/v1alpha1", "OverridePolicy", "images", "ml", spec=spec)


def in_clusters(**affinity):
    return edited(POLICY, "spec.placement.clusterAffinity", affinity)


MEMBERS = [
    c.obj("cluster.karmada.io/v1alpha1", "Cluster", name, labels={"gpu": "yes"}, spec={})
    for name in ("east", "west")
]

KARMADA = [
    volcano(NOTHING, "warning", edited(POLICY, "metadata.namespace", "fleet"), POLICY, JOB),
    volcano(NOTHING, "error", selecting(namespace="web"), selecting(namespace="ml"), JOB),
    volcano(NOTHING, "warning", selecting(apiVersion="batch/v1"), POLICY, JOB),
    volcano(NOTHING, "warning", selecting(kind="job"), selecting(kind="ConfigMap"), JOB),
    volcano(NOTHING, "warning", selecting(name="trian"), selecting(name="train"), JOB),
    volcano(
        NOTHING,
        "warning",
        JOB,
        edited(JOB, "metadata.labels", {"fleet": "yes"}),
        selecting(labelSelector={"matchLabels": {"fleet": "yes"}}),
    ),
    volcano(
        NOTHING,
        "warning",
        JOB,
        [JOB, edited(POLICY, "metadata.name", "the-rest")],
        selecting(name="next-week"),
    ),
    volcano(NOTHING, "warning", override("trian"), override(), [JOB, POLICY]),
    volcano(CLUSTERS, "warning", MEMBERS[0], MEMBERS, [JOB, POLICY]),
    volcano(CLUSTERS, "warning", override(target="esat"), override(), [JOB, POLICY, *MEMBERS]),
    volcano(
        CLUSTERS,
        "warning",
        in_clusters(labelSelector={"matchLabels": {"gpu": "true"}}),
        in_clusters(labelSelector={"matchLabels": {"gpu": "yes"}}),
        [JOB, *MEMBERS],
    ),
]


def ray(is_scaled=True, **workers):
    return c.ray(workers={"maxReplicas": 6} | workers, enableInTreeAutoscaling=is_scaled)


def service(gpus, most):
    options = {
        "ray_actor_options": {"num_gpus": gpus},
        "autoscaling_config": {"max_replicas": most},
    }
    spec = {
        "rayClusterConfig": ray()["spec"],
        "serveConfigV2": json.dumps(
            {"applications": [{"deployments": [{"name": "llm"} | options]}]}
        ),
    }
    return c.obj("ray.io/v1", "RayService", "llm", "ml", ray()["metadata"]["labels"], spec=spec)


def allocation(**settings):
    return c.spark(dynamicAllocation={"enabled": True, "maxExecutors": 6} | settings)


def by_property(version):
    conf = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "6"}
    return c.spark(sparkVersion=version, sparkConf=conf)


def elastic(most):
    return c.pytorch(elasticPolicy={"minReplicas": 3, "maxReplicas": most})


def declared(cpus):
    marked = {"batchml.io/gang-pool": "true"}
    return edited(c.pool(limits={"cpu": cpus}), "metadata.labels", marked)


RAY, SPARK = "ray-group-can-grow", "spark-allocation-can-scale"
CPU_WORKERS = c.pod({"cpu": "1"})

GROWTH = [
    volcano(RAY, "warning", ray(None), ray()),
    volcano(
        RAY,
        "warning",
        ray(None, template=CPU_WORKERS, replicas=0, minReplicas=0),
        ray(None, template=CPU_WORKERS),
    ),
    volcano(RAY, "warning", *(ray(rayStartParams={"num-gpus": n}) for n in "01")),
    volcano(RAY, "warning", ray(maxReplicas=4), ray(maxReplicas=4, minReplicas=2)),
    volcano("ray-demand-fits-groups", "warning", service(2, 1), service(1, 1)),
    volcano("ray-demand-fits-groups", "warning", service(0.5, 13), service(0.5, 12)),
    volcano("ray-demand-fits-groups", "warning", *(c.ray_job(entrypointNumGpus=n) for n in (2, 1))),
    volcano(SPARK, "warning", allocation(enabled=None), allocation(enabled=False)),
    volcano(SPARK, "error", allocation(minExecutors=4, maxExecutors=3), allocation()),
    volcano(SPARK, "warning", allocation(minExecutors=4, maxExecutors=4), allocation()),
    volcano(SPARK, "warning", allocation(shuffleTrackingEnabled=False), allocation()),
    volcano(SPARK, "warning", by_property("3.3.1"), by_property("3.4.0")),
    volcano("elastic-can-grow", "warning", elastic(6), elastic(4)),
    bare("gang-pool-limit-below-node", "error", declared(7), declared(8)),
    volcano(
        "gang-growth-fits-pool",
        "warning",
        c.pool(limits={GPU: 4}),
        c.pool(limits={GPU: 5}),
        ray(),
    ),
]


def queue(name, parent=None, **spec):
    spec = {"parent": parent} | spec
    return c.obj("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)


def kai_quota(name, gpus, parent=None):
    return edited(c.kai_queue(name, parent), "spec.resources.gpu.quota", gpus)


def tiers(*names, action="gangreclaim"):
    capacity = {"name": "capacity", "enableHierarchy": True}
    listed = [[capacity if one == "capacity" else {"name": one} for one in own] for own in names]
    config = {"actions": f"enqueue, allocate, {action}", "tiers": [{"plugins": p} for p in listed]}
    return edited(c.volcano_config(), "data", {"volcano-scheduler.conf": json.dumps(config)})


def team(name, **deserved):
    return queue(name, "lab", capability={GPU: 6}, deserved={GPU: 2} | deserved)


def lab(gpus):
    return queue("lab", capability={GPU: gpus}, deserved={GPU: 4, "cpu": 8})


WITHIN, ONE_TIER = "queue-within-parent", tiers(["gang", "capacity"])
TOP = queue("lab", capability={GPU: 8}, deserved={GPU: 8})

QUEUES = [
    bare(WITHIN, "error", *(queue("a", "lab", capability={GPU: n}) for n in (9, 8)), TOP),
    bare(
        WITHIN,
        "error",
        *(queue("a", "group", capability={GPU: n}) for n in (9, 8)),
        [TOP, queue("group", "lab")],
    ),
    bare(
        WITHIN,
        "error",
        *(queue("a", "lab", deserved={GPU: n}) for n in (5, 4)),
        [TOP, queue("b", "lab", deserved={GPU: 4})],
    ),
    kai(WITHIN, "warning", *(c.kai_queue("a", "training", gpu=n) for n in (9, -1))),
    kai(
        WITHIN,
        "warning",
        *(kai_quota("a", n, "training") for n in (5, 4)),
        kai_quota("training", 4),
    ),
    bare("queue-parent-exists", "warning", queue("a", "lba"), queue("a", "lab"), TOP),
    bare("queue-parent-exists", "error", queue("a", "a"), queue("a", "root")),
    kai("queue-parent-exists", "warning", c.kai_queue("a", "lab"), c.kai_queue("a", "training")),
    bare("volcano-reclaim-tier", "warning", tiers(["gang"], ["capacity"]), ONE_TIER),
    bare(
        "volcano-reclaim-never-enqueued",
        "warning",
        lab(7),
        lab(8),
        [ONE_TIER, team("a"), team("b")],
    ),
    bare(
        "volcano-reclaim-deserved",
        "warning",
        team("a", cpu=8),
        team("a"),
        [ONE_TIER, lab(8), team("b")],
    ),
]

GATES = "spec: Object.spec{schedulingGates: [Object.spec.schedulingGates{name: 'quota'}]}"
SPARES = [{"expression": "request.userInfo.username != 'system:serviceaccount:yk:yunikorn-admin'"}]
WEEK = "placeholderTimeoutInSeconds=604800 gangSchedulingStyle=Hard"
GATE = c.mutation("quota", "CREATE", "pods", GATES)
SPARING = edited(GATE, "spec.matchConditions", SPARES)
DEMAND = c.obj(
    GATE["apiVersion"],
    "ValidatingAdmissionPolicy",
    "quota",
    spec={
        "matchConstraints": GATE["spec"]["matchConstraints"],
        "validations": [{"expression": "has(object.spec.schedulingGates)"}],
    },
)


def gang(**options):
    return c.job(c.yunikorn_pod(**options))


def zoning(operation):
    return c.mutation("zone", operation, "pods", "spec: Object.spec{nodeSelector: {'zone': 'a'}}")


GATED = [
    yunikorn("yk-gate-placeholders", "warning", GATE, SPARING, gang(parameters=WEEK)),
    yunikorn(
        "yk-gate-placeholders",
        "warning",
        DEMAND,
        edited(DEMAND, "spec.matchConstraints.objectSelector", {"matchLabels": {"gated": "yes"}}),
        gang(labels={"gated": "yes"}),
    ),
    yunikorn("yk-gate-timeout", "warning", gang(), gang(parameters=WEEK), SPARING),
    yunikorn("yk-gate-timeout", "warning", gang(schedulingGates=[{"name": "quota"}]), gang()),
    yunikorn("yk-gate-placement", "warning", zoning("UPDATE"), zoning("CREATE"), gang()),
]

CASES = KARMADA + GROWTH + QUEUES + GATED
