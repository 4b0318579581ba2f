"""YuniKorn."""

import json

from pulumi_batchml.core.kube.objects import mappings_in
from pulumi_batchml.core.kube.resources import GPU
from tests.rules.advice.edits import (
    append,
    as_in_good,
    create,
    delete,
    drop,
    in_pods,
    on,
    put,
    rewrite,
    then,
)
from tests.rules.advice.scenes import in_cluster
from tests.rules.cases import yunikorn as cases
from tests.rules.cases.case import YUNIKORN
from tests.support import clusters as c
from tests.support.clusters import YK

PARTITION = "data.*.json.partitions.0"
LEAF = f"{PARTITION}.queues.0.queues.0"
GROUP = "**.json.0"
PARAMETERS = f"{YK}schedulingPolicyParameters"


def set_parameters(reader):
    """Each that the fix gives, in every template."""
    given = dict(word.split("=") for word in reader.fault.fix.split() if "=" in word)
    for _, holder in mappings_in(reader.chosen):
        if {PARAMETERS, f"{YK}task-groups"} & holder.keys():
            written = dict(word.split("=") for word in holder.get(PARAMETERS, "").split())
            holder[PARAMETERS] = " ".join(map("=".join, (written | given).items()))


def groups(**sizes):
    """Each by its name, pods and size."""
    placed = {key: c.pod()["spec"][key] for key in ("nodeSelector", "tolerations")}
    made = [{"name": k, "minMember": n, "minResource": v, **placed} for k, (n, v) in sizes.items()]
    return json.dumps(made)


def spark_role(name):
    small, large = {"cpu": "1", "memory": "2Gi"}, {"cpu": "2", "memory": "4Gi", c.GPU: "1"}
    notes = {"<member>": name, "<groups>": groups(driver=(1, small), executor=(4, large))}
    marks = {"schedulerName": "<name>", "labels": {"<queue>": "training"}, "annotations": notes}
    return put(f"spec.{name}", marks)


def copy_into_group(reader):
    (pod,) = reader.pods()
    put(f"{GROUP}.<key>", pod["spec"][reader.words["key"]])(reader)


RAY_GROUPS = "annotate the RayCluster itself with <key> named headgroup, gpu"
ANNOTATE_RAY = put(
    "metadata.annotations.<key>",
    groups(headgroup=(1, {"cpu": "1500m", "memory": "2Gi"}), gpu=(4, c.SIZE)),
)

ADVICE = {
    "yk-queues-valid": {"correct it; until then no queue is checked": as_in_good},
    "yk-queue-vcore": {"write vcore instead": rewrite("^cpu$", "vcore")},
    "yk-queue-zero-max": {
        "add an amount above 0, such as <name>": put(f"{LEAF}.resources.max.<name>", 1),
    },
    "yk-binpacking": {
        "set the partition's <field> to <value>": put(f"{PARTITION}.<field>", "<value>")
    },
    "yk-webhook-scope": {
        "set embedAdmissionController to false": delete,
        "list only the namespaces of YuniKorn's jobs in <key> of <config>": on(
            "<config>", put("data", {"<key>": "^batch$"})
        ),
    },
    "yk-task-groups-valid": {
        "correct them, and leave out groups that have no pods": put(
            "**.annotations", c.yunikorn_pod()["metadata"]["annotations"]
        ),
        "make each group's minReplicas equal to its replicas and at least 1": put(
            "spec.workerGroupSpecs.0.minReplicas", 4
        ),
        RAY_GROUPS: ANNOTATE_RAY,
    },
    "yk-gang-app-id": {
        "label all its pods with a <key> that no other run has": in_pods(
            "metadata.labels.<key>", "run-7"
        ),
    },
    "yk-gang-every-template": {
        "give every template the same value": in_pods(f"metadata.annotations.{PARAMETERS}", c.HARD),
    },
    "yk-task-groups-match-pods": {"set its minMember to <n>": put(f"{GROUP}.minMember", "<n>")},
    "yk-spark-gpu": {
        "remove batchScheduler, and give driver and executor schedulerName: <name>, the label "
        "<queue>, and <member> and <groups> for groups of your own": then(
            drop("batchScheduler"), spark_role("driver"), spark_role("executor")
        ),
    },
    "yk-min-resource-covers-pod": {
        "set <name> in its minResource to <n>": put(f"{GROUP}.minResource", {"<name>": "<n>"}),
        f"{RAY_GROUPS}, each of its pod's whole size": ANNOTATE_RAY,
    },
    "yk-placeholder-placement": {"copy the pod's <key> into the group": copy_into_group},
    "yk-placeholder-do-not-disrupt": {
        "add <key>: <value> to the group's annotations": put(
            f"{GROUP}.annotations.<key>", "<value>"
        ),
        "set spec.<field> of <pool> to <value>": on("<pool>", put("spec.<field>", "<value>")),
    },
    "yk-placeholder-creatable": {
        "use only lower-case letters, digits and dashes": rewrite("Run_1", "run-1"),
        "raise <quota> to <n> <unit>": on("<quota>", put(f"spec.hard.requests.{GPU}", "<n>")),
        "remove it and rely on the queue": on("ResourceQuota/", delete),
    },
    "yk-gang-fifo": {
        "set that queue's property <key> to <value>": put(f"{LEAF}.properties.<key>", "<value>"),
    },
    "yk-gang-concurrency": {
        "set maxapplications so that this many of its largest gang fit its max": put(
            f"{LEAF}.maxapplications", 2
        ),
    },
    "yk-no-ask-backoff": {"remove <key>": put(f"{LEAF}.properties.<key>", None)},
    "yk-gang-hard": {f"put <words> into {PARAMETERS}, set apart by a space": set_parameters},
    "yk-timeout-covers-launch": {f"put <it> into {PARAMETERS}": set_parameters},
    "yk-hard-recreated-pods": {
        "set <key> to days, such as <n>": rewrite(r"<key>=\d+", "<key>=<n>"),
    },
    "yk-gate-timeout": {f"put <it> into {PARAMETERS}": set_parameters},
    "yk-gate-placeholders": {
        "add the matchCondition <words>": append(
            "spec.matchConditions", lambda reader: {"expression": reader.words["words"]}
        ),
    },
    "yk-gate-placement": {
        "have it write the same into <key>": append("spec.mutations", {"expression": "<key>"}),
    },
    "yk-restart-guard": {
        "add a policy on pods/status that removes the annotation once a pod has a node": create(
            c.FORGET
        ),
    },
}

SOFT_RAY = json.loads(json.dumps(cases.ray(1800)).replace("=Hard", "=Soft"))
SCENES = [
    in_cluster("yk-gang-hard", [*YUNIKORN, SOFT_RAY]),
    in_cluster("yk-timeout-covers-launch", [*YUNIKORN, cases.ray(600)]),
]
