"""Every rule, and running them."""

from collections.abc import Iterable, Mapping
from types import ModuleType

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.rules import (
    budgets,
    disruption,
    fit,
    gangs,
    groups,
    installs,
    karmada_interpreters,
    karmada_jobs,
    karmada_placement,
    kubeflow,
    neighbours,
    objects,
    operators,
    platform,
    pools,
    protection,
    quotas,
    ray,
    system_nodes,
    volcano,
    volcano_setup,
    yunikorn,
    yunikorn_groups,
    yunikorn_setup,
)
from pulumi_batchml.rules.engine import judge
from pulumi_batchml.rules.finding import Finding
from pulumi_batchml.rules.rule import Rule
from pulumi_batchml.rules.subjects import OF_JOBS


def _rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    return tuple(v for module in modules for v in vars(module).values() if isinstance(v, Rule))


TOPICS: Mapping[str, tuple[Rule, ...]] = {
    "Gangs": _rules_in(gangs, groups),
    "Fit": _rules_in(fit, neighbours, quotas, budgets),
    "Pools": _rules_in(disruption, protection, pools),
    "Operators": _rules_in(operators, kubeflow, ray, installs),
    "Volcano": _rules_in(volcano_setup, volcano),
    "YuniKorn": _rules_in(yunikorn_setup, yunikorn_groups, yunikorn),
    "Karmada": _rules_in(karmada_placement, karmada_jobs, karmada_interpreters),
    "Our own platform": _rules_in(platform, system_nodes),
    # Last, since the others find some of the objects that cannot be read.
    "Input": _rules_in(objects),
}
BY_ID: Mapping[str, Rule] = {rule.id: rule for rules in TOPICS.values() for rule in rules}


def _causes_first() -> tuple[Rule, ...]:
    ordered: dict[str, Rule] = {}

    def add(rule: Rule) -> None:
        for cause in rule.unless:
            add(BY_ID[cause])
        ordered.setdefault(rule.id, rule)

    for rule in BY_ID.values():
        add(rule)
    return tuple(ordered.values())


RULES = _causes_first()
GANG_RULES = tuple(rule for rule in RULES if rule.subjects in OF_JOBS)
PLATFORM_RULES = tuple(rule for rule in RULES if rule not in GANG_RULES)


def run_rules(snapshot: Snapshot, rules: Iterable[Rule] = RULES) -> list[Finding]:
    return judge(snapshot, rules)
