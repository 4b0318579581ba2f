"""Every rule, and running them."""

from collections.abc import Iterable
from types import ModuleType

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.rules import fit, gangs, pools, queues
from pulumi_batchml.rules.finding import Finding
from pulumi_batchml.rules.rule import Rule


def _rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    return tuple(v for module in modules for v in vars(module).values() if isinstance(v, Rule))


PLATFORM_RULES = _rules_in(pools, queues)
GANG_RULES = _rules_in(gangs, fit)
RULES = PLATFORM_RULES + GANG_RULES


def run_rules(snapshot: Snapshot, rules: Iterable[Rule] = RULES) -> list[Finding]:
    return [finding for rule in rules for finding in rule(snapshot)]
