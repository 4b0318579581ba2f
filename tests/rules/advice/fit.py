"""A gang against its pools."""

import re

from tests.rules.advice.edits import create, drop, in_pods, leaves, on, put, rewrite, then
from tests.rules.advice.plain import SET, configure, request, shrink
from tests.rules.advice.pools import AUTO_MODE_KEY, DISK, DISK_FIXES
from tests.rules.advice.scenes import for_team, in_cluster
from tests.rules.cases import pools as cases
from tests.rules.cases.case import BARE, VOLCANO
from tests.support import clusters as c
from tests.support.builders import data_job

NEURON = "aws.amazon.com/neuron"
MISPLACED_DISK = leaves("node-class-scratch-disk")


def ask_at_most(reader):
    """Each container is as large as its pod here, or has no size of its own."""
    unit = reader.words["words"]
    name = {"CPUs": "cpu", "GPU": c.GPU, "GPUs": c.GPU}.get(unit, unit.removeprefix("of "))
    amount = reader.words["n"]
    request(name, amount)(reader)
    for pod in reader.pods():
        for container in pod["spec"].get("initContainers", ()):
            container["resources"] = {"limits": {name: amount}}


def unselect(reader):
    key = re.search(r"a node with (\S+)=", reader.fault.problem)[1]
    in_pods(f"spec.nodeSelector.{key}", None)(reader)


def prefer(reader):
    for pod in reader.pods():
        for terms in pod["spec"].get("affinity", {}).values():
            wishes = [{"weight": 1, "podAffinityTerm": term} for term in terms.popitem()[1]]
            terms["preferredDuringSchedulingIgnoredDuringExecution"] = wishes
    rewrite("DoNotSchedule", "ScheduleAnyway")(reader)


def allow(key, value):
    def edit(reader):
        requirements = reader.chosen[0]["spec"]["template"]["spec"]["requirements"]
        (own,) = (one for one in requirements if one["key"] == reader.fill(key))
        own["values"].append(reader.fill(value))

    return edit


ADVICE = {
    "gang-matches-pool": {
        "give the check the cluster's NodePools too": create(*BARE),
        "its --stack": [],  # That changes no input.
        "remove that selector or affinity": then(unselect, leaves("gang-pool-names-types")),
        "use another pool": rewrite("^gpus$", "gpu"),
        "add <value> to <key> in <object>": on("<object>", allow("<key>", "<value>")),
        "replace <old> with <new> under <key> in <object>": on(
            "<object>", rewrite("^<old>$", "<new>")
        ),
        **AUTO_MODE_KEY,
    },
    "gang-pod-fits-node": {
        "ask for at most <n> <words> in each pod": then(ask_at_most, MISPLACED_DISK),
        "ask for at most <n> <words> in each pod and its placeholder": then(
            ask_at_most, put("**.minResource.cpu", "<n>")
        ),
        "use a pool of larger nodes": on("NodePool/", rewrite("g5.2xlarge", "g5.12xlarge")),
        "ask for <new> in place of <old>": rewrite("^<old>$", "<new>"),
        **DISK_FIXES,
        f"{DISK} (<other> holds no scratch data)": then(DISK_FIXES[DISK], MISPLACED_DISK),
    },
    "neuron-one-device-or-all": {
        "ask for <one> or <all>": [
            put("**.gpu.quantity", "<one>"),
            put("**.gpu.quantity", "<all>"),
        ],
    },
    "hugepages-need-overlay": {
        "add a NodeOverlay with that capacity and turn its gate on in Karpenter": create(
            cases.OVERLAY, c.karpenter("NodeOverlay=true")
        ),
        "drop the request": drop("hugepages-2Mi"),
    },
    "gang-pool-limit-fits-gang": {
        "raise <field> of the pool to <value>": on("NodePool/", SET),
        "shrink the job": then(shrink(1), leaves("queues-fit-pools")),
    },
    "gang-growth-fits-pool": {"raise <field> of <object> to <value> or more": on("<object>", SET)},
    "gang-pods-can-coexist": {
        "make that a preference": prefer,
        "remove it from <key>": drop("<key>"),
    },
    "gang-strands-nodes": {
        "size each pod as a whole node": request(c.GPU, 8),
        "as an even share of one": request(c.GPU, 4),
    },
    "gang-outgrows-helpers": {
        "raise <field>": configure("<field>", 2),
        "set <field> to a larger type": configure("<field>", "m6i.8xlarge"),
    },
}

NEURON_JOB = data_job(
    "spark-gpu", executor={"gpu": {"name": NEURON, "quantity": 4}, "memory": "8g"}
)
TRAINIUM = {"pools": {"h100": {"instanceTypes": ["trn1.32xlarge"]}}, "operators": ["spark"]}
SCENES = [
    in_cluster("gang-matches-pool", [*VOLCANO[2:], c.vcjob()]),
    for_team("neuron-one-device-or-all", NEURON_JOB, TRAINIUM),
]
