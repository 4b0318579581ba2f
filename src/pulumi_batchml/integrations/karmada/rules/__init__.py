"""Rules about Karmada."""

from pulumi_batchml.check.rules.topics import Topic, rules_in
from pulumi_batchml.integrations.karmada.rules import interpreters, jobs, placement, selectors

PROVIDES = (Topic("Karmada", *rules_in(selectors, placement, jobs, interpreters)),)
