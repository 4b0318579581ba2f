"""Every rule, and running them."""

from collections.abc import Iterable, Mapping
from types import ModuleType

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules import (
    budgets,
    disruption,
    fit,
    gangs,
    groups,
    installs,
    neighbours,
    objects,
    operators,
    platform,
    pools,
    protection,
    quotas,
    system_nodes,
)
from pulumi_batchml.check.rules.engine import judge
from pulumi_batchml.check.rules.finding import Finding
from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.check.rules.subjects import OF_JOBS
from pulumi_batchml.integrations.karmada.rules import interpreters as karmada_interpreters
from pulumi_batchml.integrations.karmada.rules import jobs as karmada_jobs
from pulumi_batchml.integrations.karmada.rules import placement as karmada_placement
from pulumi_batchml.integrations.kinds.kubeflow import rules as kubeflow
from pulumi_batchml.integrations.kinds.ray import rules as ray
from pulumi_batchml.integrations.schedulers.volcano.rules import gangs as volcano
from pulumi_batchml.integrations.schedulers.volcano.rules import setup as volcano_setup
from pulumi_batchml.integrations.schedulers.yunikorn.rules import gangs as yunikorn
from pulumi_batchml.integrations.schedulers.yunikorn.rules import setup as yunikorn_setup
from pulumi_batchml.integrations.schedulers.yunikorn.rules import task_groups as yunikorn_groups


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
