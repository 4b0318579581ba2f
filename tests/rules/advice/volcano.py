"""Volcano."""

import re

from tests.rules.advice.edits import (
    JOBS,
    append,
    as_in_good,
    closed,
    create,
    drop,
    in_pods,
    leaves,
    on,
    put,
    rewrite,
    said,
    take_out,
    then,
)
from tests.rules.advice.plain import SET, in_containers
from tests.rules.advice.scenes import in_cluster
from tests.rules.cases import volcano as cases
from tests.rules.cases.case import BARE
from tests.support import clusters as c

GATE = "scheduling.volcano.sh/queue-allocation-gate"


def guarantee_capability(reader):
    for queue in reader.chosen:
        spec = queue["spec"]
        if most := spec.get("capability"):
            spec |= {"deserved": most, "guarantee": {"resource": most}}
        else:  # An override, which leaves the capability to the stack.
            del spec["deserved" if "deserved" in spec else "guarantee"]


def complete_gate(reader):
    flags = cases.MUTATES["spec"]["template"]["spec"]["containers"][0]["args"]
    put("**.args", flags if "webhook" in reader.words["program"] else [cases.FEATURE])(reader)


GUARD = create(c.REVEAL, c.GATE)


def in_config(old, new):
    """In the scheduler's config as text, which is how a chart has it."""

    def edit(reader):
        for obj in reader.chosen:
            obj.update(closed(obj))
        rewrite(old, new)(reader)

    return edit


def remove_named(reader):
    """The action or the plugin that the problem names."""
    name = re.search(r"has the (?:action )?(\w+)", reader.fault.problem)[1]
    in_config(rf""", (\{{.name.: .{name}.\}}|{name})""", "")(reader)


ADVICE = {
    "scheduler-config-valid": {
        "enable it under plugins.multiPoint": append(
            "**.multiPoint.enabled", {"name": "Coscheduling"}
        ),
        "remove it": remove_named,
        "remove it, and give each queue a guarantee equal to its capability": remove_named,
        "correct it; in the chart it is text, custom.scheduler_config_override": as_in_good,
        "add it": in_config(r"""(?=\{.name.: .capacity)""", '{"name": "gang"}, '),
        "remove that": drop("enableJobReady"),
        "keep one": [take_out("'capacity'"), take_out("'proportion'")],
    },
    "volcano-reclaim-tier": {
        "put capacity into the tier of gang": lambda reader: put(
            "**.tiers",
            [{"plugins": [{"name": "gang"}, {"name": "capacity", "enableHierarchy": True}]}],
        )(reader),
    },
    "volcano-reclaim-never-enqueued": {
        "raise its <field> to <value>, and that of each queue above it": SET
    },
    "volcano-reclaim-deserved": {"remove <key> from <field>": put("<field>.<key>", None)},
    "queue-amounts-in-order": {"make all three equal": guarantee_capability},
    "queue-scales-from-zero": {
        "make guarantee.resource and deserved equal to capability": guarantee_capability,
        "declare Queue/<name> with a capability, and make guarantee.resource and deserved equal to "
        "capability": then(create(c.queue("<name>", gpus=4)), leaves("queues-fit-pools")),
    },
    "root-lists-resources": {
        "list <name>, and all else that pods request, in the capability of Queue/root; once root "
        "exists, volcano-admission allows that only with "
        "--enable-root-queue-protection=false": create(cases.root("<name>", c.GPU)),
    },
    "gang-partial-fit-guard": {
        "install GangGuard": GUARD,
        "a policy that rewrites the pods' reason Schedulable": create(c.REVEAL),
    },
    "gang-queue-gate": {
        "install GangGuard": GUARD,
        "turn on SchedulingGatesQueueAdmission in volcano-scheduler and volcano-admission, give "
        "the latter /pods/mutate and --admission-conf, "
        "and annotate the pods with <key>: <value>": then(
            create(cases.scheduler(cases.FEATURE), cases.MUTATES, cases.HOOK),
            on(JOBS, in_pods("metadata.annotations.<key>", "<value>")),
        ),
    },
    "queue-gate-complete": {
        "add what is missing to <program>": on("<program>", complete_gate),
        "remove the annotation": then(
            put(f"**.annotations.{GATE}", None), leaves("gang-queue-gate")
        ),
    },
    "gpu-in-requests": {
        "repeat <name> in requests": in_containers("resources.requests.<name>", "1"),
    },
    "gang-queue-ignored": {
        "name the queue in <field>": then(
            put("<field>", said(r"with the queue (\w+)")), leaves("gang-queue-exists")
        ),
    },
    "no-hard-topology": {
        "set networkTopology.mode to <mode>": put("**.networkTopology.mode", "<mode>")
    },
}

ALONE = c.volcano_config(plugins=[{"name": "gang", "enableJobReady": False}, "capacity"])
SCENES = [in_cluster("scheduler-config-valid", [*BARE, ALONE])]
