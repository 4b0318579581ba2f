"""What coscheduling adds to the rules."""

from pulumi_batchml.check.rules.topics import HoldsFor
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.coscheduling.rules import exceptions
from pulumi_batchml.integrations.schedulers.coscheduling.rules.facts import CoschedulingFacts

PROVIDES = (
    CoschedulingFacts(),
    HoldsFor(COSCHEDULING.release, "gang-podgroup-exists", "scheduler-config-valid"),
    *exceptions.PROVIDES,
)
