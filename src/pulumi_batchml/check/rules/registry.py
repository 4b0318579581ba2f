"""Every rule, and running them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules import (
    budgets,
    fit,
    gangs,
    gate,
    groups,
    growth,
    installs,
    limit_ranges,
    names,
    namespaces,
    neighbours,
    node_classes,
    objects,
    operators,
    platform,
    pod_specs,
    pools,
    processes,
    protection,
    quotas,
    rendezvous,
    resource_quotas,
    selectors,
    sidecars,
    system_nodes,
    training,
    unpinned,
    unread_kinds,
    volumes,
)
from pulumi_batchml.check.rules.engine import judge
from pulumi_batchml.check.rules.finding import Finding
from pulumi_batchml.check.rules.rule import INTEGRATIONS, Rule
from pulumi_batchml.check.rules.subjects import OF_JOBS
from pulumi_batchml.check.rules.topics import After, HoldsFor, Topic, rules_in
from pulumi_batchml.integrations import registry


def _topics() -> dict[str, tuple[Rule, ...]]:
    topics = [
        Topic("Gangs", *rules_in(gangs, groups, selectors)),
        Topic("Fit", *rules_in(fit, neighbours, quotas, growth, budgets, volumes)),
        Topic("Training", *rules_in(training, rendezvous, processes, sidecars)),
        Topic("Namespaces", *rules_in(namespaces, limit_ranges, resource_quotas, names, pod_specs)),
        Topic("Pools", *unpinned.POOL_RULES, *rules_in(unpinned, protection, pools, node_classes)),
        Topic("Operators", *rules_in(operators, installs)),
        *registry.provided("rules", Topic),
        Topic("Our own platform", *rules_in(platform, gate, system_nodes)),
        # Last, since the others find some of the objects that cannot be read.
        Topic("Input", *rules_in(objects, unread_kinds)),
    ]
    followers: dict[str, list[Rule]] = {}
    for after in registry.provided("rules", After):
        followers.setdefault(after.rule_id, []).extend(after.rules)

    def followed(rules: Iterable[Rule]) -> Iterator[Rule]:
        for rule in rules:
            yield rule
            yield from followed(followers.pop(rule.id, ()))

    listed: dict[str, list[Rule]] = {}
    for topic in topics:
        listed.setdefault(topic.title, []).extend(followed(topic.rules))
    for missing, (first, *_) in followers.items():
        raise LookupError(f"the rule {first.id} is to follow {missing}, which is no rule")
    causes = [rule for rules in listed.values() for rule in rules if rule.explains]
    return {k: tuple(_completed(rule, causes) for rule in rules) for k, rules in listed.items()}


def _completed(rule: Rule, causes: Iterable[Rule]) -> Rule:
    """With what the folders say of it."""
    if own := [cause.id for cause in causes if rule.id in cause.explains]:
        rule = replace(rule, unless=(*rule.unless, *own))
    if INTEGRATIONS in rule.holds_for:
        at = rule.holds_for.index(INTEGRATIONS)
        listed = [h.release for h in registry.provided("rules", HoldsFor) if rule.id in h.rule_ids]
        rule = replace(rule, holds_for=(*rule.holds_for[:at], *listed, *rule.holds_for[at + 1 :]))
    return rule


TOPICS: Mapping[str, tuple[Rule, ...]] = _topics()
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
