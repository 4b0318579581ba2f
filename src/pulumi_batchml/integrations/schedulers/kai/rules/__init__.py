"""Rules about KAI."""

from pulumi_batchml.check.rules.topics import After, HoldsFor, rules_in
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.kai.rules import exceptions, queues
from pulumi_batchml.integrations.schedulers.kai.rules.facts import KaiFacts

PROVIDES = (
    After("pool-limits-match-queues", *rules_in(queues)),
    KaiFacts(),
    HoldsFor(
        KAI.release,
        "gang-queue-exists",
        "queues-fit-pools",
        "queue-parent-exists",
        "queue-within-parent",
        "gang-grows-past-queue",
        "pool-limits-match-queues",
    ),
    *exceptions.PROVIDES,
)
