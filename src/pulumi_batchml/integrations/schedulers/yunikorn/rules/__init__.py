"""Rules about YuniKorn."""

from pulumi_batchml.check.rules.topics import HoldsFor, Topic, rules_in
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.rules import (
    exceptions,
    gangs,
    gates,
    setup,
    task_groups,
)
from pulumi_batchml.integrations.schedulers.yunikorn.rules.facts import ACCOUNT_HOOK, YuniKornFacts

PROVIDES = (
    Topic("YuniKorn", *rules_in(setup, task_groups, gangs, gates)),
    YuniKornFacts(),
    ACCOUNT_HOOK,
    HoldsFor(
        YUNIKORN.release,
        "gang-queue-exists",
        "queues-fit-pools",
        "pool-limits-match-queues",
        "gang-preemption",
        "chart-hooks-run",
    ),
    *exceptions.PROVIDES,
)
