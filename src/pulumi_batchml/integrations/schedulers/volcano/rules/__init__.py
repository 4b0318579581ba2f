"""Rules about Volcano."""

from pulumi_batchml.check.rules import queue_trees, scheduler_config
from pulumi_batchml.check.rules.topics import After, HoldsFor, Topic, rules_in
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.rules import (
    exceptions,
    gangs,
    own_queues,
    reclaim,
    setup,
)
from pulumi_batchml.integrations.schedulers.volcano.rules.facts import (
    CERTIFICATE_HOOK,
    VolcanoFacts,
)

PROVIDES = (
    Topic("Volcano", *rules_in(scheduler_config, setup, gangs, reclaim)),
    After("pool-limits-match-queues", *rules_in(queue_trees)),
    After("gang-needs-reservation", *rules_in(own_queues)),
    VolcanoFacts(),
    CERTIFICATE_HOOK,
    HoldsFor("Volcano 1.10 to 1.15.1", "chart-hooks-run"),
    HoldsFor(
        VOLCANO.release,
        "gang-no-depends-on",
        "gang-podgroup-exists",
        "gang-queue-exists",
        "queues-fit-pools",
        "queue-parent-exists",
        "queue-within-parent",
        "gang-grows-past-queue",
        "gang-preemption",
        "scheduler-config-valid",
    ),
    *exceptions.PROVIDES,
)
