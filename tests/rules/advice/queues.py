"""A gang against its queue, and queues against each other and their pools."""

import re

from tests.rules.advice.edits import (
    append,
    assign,
    create,
    given,
    leaves,
    on,
    put,
    rewrite,
    said,
    then,
)
from tests.rules.advice.plain import SET, configure, request, shrink
from tests.rules.advice.scenes import for_team, in_cluster
from tests.rules.advice.yunikorn import GROUP, LEAF, PARTITION
from tests.support import clusters as c
from tests.support.builders import WITH_DEADLINE, pytorch_job, spec, view

POOL_ROOM = " (pool h100 must have <more> more to give: see its maxNodes)"
WIDER_POOL = configure("pools.h100.maxNodes", lambda reader: 16 + reader.fill("<more>"))


def raise_queue(reader):
    for field in re.split(", | and ", reader.words["words"]):
        put(field, "<amounts>")(reader)


def name_leaf(reader):
    parent = re.search(r"uses queue (\S+),", reader.fault.problem)[1]
    leaf = {"training": "child", "all": "training", "root": "root.training"}[parent]
    if leaf == "child":
        given(create(c.queue("child", parent="training")))(reader)
    rewrite(f"^{parent}$", leaf)(reader)


def no_overrides(reader):
    reader.objects[1:] = []


def shrink_to(nodes):
    def edit(reader):
        put("spec.pytorchReplicaSpecs.Worker.replicas", reader.fill(nodes) - 1)(reader)
        reader.chosen[0]["spec"].pop("elasticPolicy", None)

    return edit


def cap(reader):
    is_spark = reader.chosen[0]["kind"] == "SparkApplication"
    put("**.maxExecutors" if is_spark else "spec.workerGroupSpecs.0.maxReplicas", 8)(reader)


def more_quota(reader):
    """As the stack renders it."""
    quotas = {"research": {"quota": {"h100": 14}}, "vision": {"quota": {"h100": 2}}}
    platform = spec({"operators": ["lws"], "teams": quotas} | WITH_DEADLINE)
    given(create(*view(platform)._described.objects))(reader)


RAISED = on("<object>", raise_queue)
ADVICE = {
    "gang-queue-exists": {
        "name an open leaf queue": name_leaf,
        "give it a submitacl in <object>": on("<object>", put(f"{LEAF}.submitacl", "*")),
        "create that queue in <object>": on(
            "<object>",
            append(
                f"{PARTITION}.queues.0.queues", {"name": said(r"root\.(\w+)"), "maxapplications": 1}
            ),
        ),
    },
    "gang-fits-queue": {
        "raise resources.max of <queue> in <object> to <amounts>": on(
            "<object>",
            put(f"{LEAF}.resources.max", "<amounts>"),
            leaves("pool-limits-match-queues"),
        ),
        "raise <words> of <object> to <amounts>, and the limits of <pool> to match": then(
            RAISED, on("<pool>", put("spec.limits", None))
        ),
        "raise <words> of <object> to <amounts>, and likewise <parent> above it": then(
            RAISED, on("Queue/<parent>", raise_queue)
        ),
        "raise <words> of <object> to <amounts>": RAISED,
        "raise teams.<field> to <gpus>": configure("teams.<field>", "<gpus>"),
        "shrink the job to <n> GPUs": request(c.GPU, 2),
        "raise that limit's maxresources in <object>": on(
            "<object>", put("**.maxresources", {c.GPU: 4})
        ),
        "shrink the job": then(shrink(1), leaves("pool-limits-match-queues")),
        "lower the task groups": put(f"{GROUP}.minMember", 4),
        f"raise teams.<field> to <n>{POOL_ROOM}": then(
            configure("teams.<field>", "<n>"), WIDER_POOL
        ),
        f"raise teams.<field> by <n>{POOL_ROOM}": then(
            configure("teams.<field>", lambda reader: 12 + reader.fill("<n>")), WIDER_POOL
        ),
        "shrink the job to <n> nodes": shrink_to("<n>"),
        "with the annotation <key>: <value> it can run on idle quota": put(
            "metadata.annotations.<key>", "<value>"
        ),
        "raise <field>": configure("<field>", 2),
        "use fewer pods without GPUs": put("spec.tfReplicaSpecs.PS.replicas", 12),
    },
    "lws-replicas-fit-quota": {
        "raise the limit of queue training": then(
            given(create(c.pool(limits={c.GPU: 10}))), create(c.queue(gpus=10))
        ),
        "raise the limit of queue research-h100": more_quota,
        "raise the limit of pool <name>": on("NodePool/<name>", put(f"spec.limits.{c.GPU}", 400)),
    },
    "gang-grows-past-queue": {
        "lower its maximum to what the queue holds": then(cap, leaves("gang-queue-gate")),
        "raise the queue": then(on("Queue/", put("**.cpu", 65)), leaves("gang-queue-gate")),
    },
    "queues-fit-pools": {
        "raise its spec.limits until the pools hold <n> GPUs": put(f"spec.limits.{c.GPU}", "<n>"),
        "lower the queues to what they hold": create(c.queue("other", gpus=4)),
        "lower the queues in <object> to what they hold": on(
            "<object>", put(f"{LEAF}.resources.max", {c.GPU: 7})
        ),
        "size the pool with maxNodes and the queues with quota, not with overrides": no_overrides,
    },
    "pool-limits-match-queues": {
        "set <field> so that the pools together stop at what the queues allow": assign(
            "<field>", 8
        ),
    },
    "queue-parent-exists": {
        "create that queue, and give it to the check": create(c.kai_queue("lab")),
    },
    "queue-within-parent": {
        "raise its <field> to <value>, and its ceiling with it": then(
            SET, put(f"spec.capability.{c.GPU}", "<value>")
        ),
        "raise that of <object> to <value>": lambda reader: on(
            "<object>", assign(".".join(reader.fault.path), "<value>")
        )(reader),
        "lower that of <words> until they add up to no more than it": lambda reader: on(
            "Queue/a", assign(".".join(reader.fault.path), 4)
        )(reader),
    },
    "kai-queue-limits-set": {
        "set each to a number": put(
            "spec.resources", {k: {"limit": 10**6} for k in ("cpu", "memory")}
        ),
        "to -1": put("spec.resources", {k: {"limit": -1} for k in ("cpu", "memory")}),
    },
    "gang-preemption": {
        "remove it, unless all jobs checkpoint often": rewrite(", reclaim", ""),
        "set <field> to false": put(f"{PARTITION}.<field>", False),
        "that queue's <key> to <value>": put(f"{LEAF}.properties.<key>", "<value>"),
    },
}

SMALL = [c.kai_queue("all", gpu=3), c.kai_queue(parent="all", gpu=3)]
IN_GPUS = {"teams": {"research": {"quota": {"h100": {"gpus": 4}}}}}
SCENES = [
    in_cluster(
        "gang-fits-queue",
        [c.pool(limits={c.GPU: 4}), c.node_class(), *SMALL, c.pytorch(template=c.kai_pod())],
    ),
    for_team("gang-fits-queue", pytorch_job(2, gpus=3), IN_GPUS),
]
