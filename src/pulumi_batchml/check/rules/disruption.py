"""Rules that keep Karpenter from taking a running gang's nodes."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.eviction import (
    deadline_of,
    drifts,
    expiry_of,
    is_exposed,
    is_frozen,
    outlasts,
    repacks,
    reprieve,
)
from pulumi_batchml.check.analysis.pool_advice import LEAVE_AUTO_MODE
from pulumi_batchml.check.analysis.pools import NODE, Pool
from pulumi_batchml.check.analysis.snapshot import GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import gang_pools
from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import can_match
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role

_DISRUPTION = ("spec", "disruption")
_NODE = ("spec", *NODE)
_LAUNCH_SPREAD_SECONDS = 300
_DATED = re.compile(r"v\d{8}")


@rule("gang-pool-consolidation", ERROR, gang_pools, KARPENTER, is_self_contained=True)
def consolidation(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter knows nothing of gangs, and one moved pod ends the whole job. A warning where
    every gang in sight is marked do-not-disrupt.

    Fix: set the pool's consolidationPolicy to WhenEmpty.
    """
    if not repacks(held.pool):
        return
    exposed = [
        fit.entry
        for fit, one in held.landings
        if attempt(is_exposed, fit.gang, one.role, snapshot) is True
    ]
    policy = held.pool.at("disruption", "consolidationPolicy") or "WhenEmptyOrUnderutilized"
    victims = "workers" if exposed or held.is_declared else "any pod that is not do-not-disrupt"
    fix = "set spec.disruption.consolidationPolicy to WhenEmpty"
    if attempt(_is_hasty, held.pool) is True:
        fix += " and consolidateAfter to 10m"
    yield fault(
        held.entry,
        f"consolidates {policy}, so Karpenter may evict {victims} to repack them",
        fix,
        (*_DISRUPTION, "consolidationPolicy"),
        exposed or [gang.entry for gang in held.gangs],
        error_if(held.is_declared or bool(exposed)),
    )


@rule("gang-pool-drift", ERROR, gang_pools, KARPENTER)
def drift(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Any change to a pool's template or image marks its nodes as drifted, busy ones too. Where a
    pool's jobs are in sight, gang-pod-do-not-disrupt judges each instead.

    Fix: keep a budget of "0" nodes for the reason Drifted.
    """
    pool = held.pool
    if (pool.is_ours or not held.landings) and drifts(pool):
        problem = "lets drift replace nodes, so a new image may evict running gangs"
        fix = 'keep a budget of "0" nodes for the reason Drifted'
        yield fault(held.entry, problem, fix, _DISRUPTION, severity=error_if(pool.is_ours))


@rule("gang-pool-expiry", ERROR, gang_pools, KARPENTER)
def expiry(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """Expiry ignores budgets, and a reused node can reach its age under a new gang. An error on
    our own pools. On others it leaves out a protected job whose deadline is within the grace
    period, and one that job-outlasts-node reports.

    Fix: set expireAfter to Never.
    """
    if not (age := expiry_of(held.pool)):
        return
    at_risk = [
        fit.entry
        for fit, one in held.landings
        if attempt(_depends_on_age, held.pool, fit.gang, one.role, snapshot) is not False
    ]
    if at_risk or held.pool.is_ours or not held.landings:
        problem = f"drains each node after {age}, whatever runs on it"
        fix = "set spec.template.spec.expireAfter to Never"
        fix = LEAVE_AUTO_MODE if held.pool.is_auto_mode else fix
        path = (*_NODE, "expireAfter")
        yield fault(held.entry, problem, fix, path, at_risk, error_if(held.pool.is_ours))


@rule("gang-pool-grace-period", WARNING, gang_pools, KARPENTER)
def grace_period(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """With a grace period, drift and expiry kill even the pods that are marked do-not-disrupt.

    Fix: remove terminationGracePeriod, or give each job a shorter deadline.
    """
    pool = held.pool
    if not (period := pool.at(*NODE, "terminationGracePeriod")):
        return
    longer = [g for g in held.gangs if not g.deadline or g.deadline > (seconds_in(period) or 0)]
    if pool.is_ours or (
        (longer or held.is_declared) and (expiry_of(pool) or not is_frozen(pool, "Drifted"))
    ):
        yield fault(
            held.entry,
            f"kills gangs that are still running {period} after a drain begins",
            "remove spec.template.spec.terminationGracePeriod",
            (*_NODE, "terminationGracePeriod"),
            (gang.entry for gang in longer),
        )


@rule(
    "gang-pool-consolidate-after",
    WARNING,
    gang_pools,
    KARPENTER,
    unless=("gang-pool-consolidation",),
)
def consolidate_after(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """A gang binds no pod until its last node is there, so its first nodes look empty. Only
    YuniKorn's placeholders occupy them.

    Fix: set consolidateAfter to about 10m.
    """
    pool = held.pool
    wait = pool.at("disruption", "consolidateAfter") or "0s"
    if not _is_hasty(pool):
        return
    waiting = [
        fit.entry
        for fit, _ in held.landings
        if fit.gang.family
        and not scheduler_facts(fit.gang.family).has_placeholders
        and fit.spans_nodes
    ]
    if (waiting or held.is_declared) and not is_frozen(pool, "Empty"):
        key = f"pools.{pool.name.removesuffix('-helpers')}.idleTimeout"
        yield fault(
            held.entry,
            f"removes a node that has been empty for {wait}, so a gang's first nodes may go while "
            "it waits for its last",
            f"set {key if pool.is_ours else 'spec.disruption.consolidateAfter'} to 10m",
            (*_DISRUPTION, "consolidateAfter"),
            waiting,
        )


@rule("gang-pool-never-shrinks", WARNING, gang_pools, KARPENTER)
def never_shrinks(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Settings that protect running gangs can also keep their nodes, and the bill, afterwards.

    Fix: give consolidateAfter a time, and list only Drifted and Underutilized in a budget of 0.
    """
    pool = held.pool
    if pool.is_static:
        return
    if pool.at("disruption", "consolidateAfter") == "Never":
        problem = "has consolidateAfter: Never, so its nodes stay when their gang has ended"
        yield fault(held.entry, problem, "set it to 10m", (*_DISRUPTION, "consolidateAfter"))
    elif is_frozen(pool, "Empty"):
        problem = "has a budget of 0 for empty nodes too, so they stay when their gang has ended"
        fix = "give that budget the reasons Drifted and Underutilized"
        yield fault(held.entry, problem, fix, (*_DISRUPTION, "budgets"))


@rule("gang-pool-no-spot", WARNING, gang_pools, KARPENTER)
def spot(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Karpenter prefers spot where it may, EC2 can take such a node at two minutes' notice, and
    the whole gang stops with it. Spark executors, and workers above an autoscaler's minimum, may
    use spot.

    Fix: require on-demand or reserved capacity, in the pool or in the pods.
    """
    pool = held.pool
    if not can_match(
        {"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["spot"]}, pool.labels
    ):
        return
    exposed = [
        fit.entry
        for fit, one in held.landings
        if not one.role.is_replaceable and one.role.minimum and one.placement.may_be_spot(pool)
    ]
    if exposed or held.is_declared:
        fix = f"require {labels.CAPACITY_TYPE}: on-demand, here or in the pods' nodeSelector"
        if pool.is_ours:
            fix = f"remove spot from pools.{pool.name}.capacityTypes, unless jobs checkpoint often"
        problem = "may launch spot nodes, which EC2 can take from a gang"
        yield fault(held.entry, problem, fix, (*_NODE, "requirements"), exposed)


@rule("ami-pinned", WARNING, gang_pools, KARPENTER)
def ami_pinned(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """With @latest, each AMI release drifts every node, and changes drivers under a waiting gang.

    Fix: pin the alias to a version.
    """
    node_class = held.pool.node_class
    terms = node_class.at("amiSelectorTerms")
    family = node_class.at("amiFamily") if terms is None else None
    if node_class.entry and (
        any(map(_follows_latest, terms or ())) or family not in (None, "Custom")
    ):
        is_bottlerocket = attempt(lambda: node_class.kubelet.is_bottlerocket) is True
        alias = "bottlerocket@v1.49.0" if is_bottlerocket else "al2023@v20260724"
        yield fault(
            node_class.entry,
            "follows the latest image, so its nodes drift whenever one is released",
            f"pin it in amiSelectorTerms, with an alias such as {alias}",
            ("spec", "amiSelectorTerms"),
            [held.entry],
        )


def _is_hasty(pool: Pool) -> bool:
    """Whether it removes an empty node before the rest of a gang's may have come."""
    seconds = seconds_in(pool.at("disruption", "consolidateAfter") or "0s")
    is_short = seconds is not None and seconds < _LAUNCH_SPREAD_SECONDS
    return is_short and not (pool.is_static or pool.is_fake)


def _follows_latest(term: object) -> bool:
    alias, parameter, name = (str(dig(term, key)) for key in ("alias", "ssmParameter", "name"))
    is_moving = "/recommended/" in parameter or "/latest/" in parameter
    return alias.endswith("@latest") or is_moving or ("*" in name and not _DATED.search(name))


def _depends_on_age(pool: Pool, gang: Gang, role: Role, snapshot: Snapshot) -> bool:
    """Whether it may be safe on a new node, and not on an old one."""
    if (deadline := deadline_of(gang, role)) is None:
        return True
    more = reprieve(pool, gang, role, snapshot)
    return more is not None and deadline > more and not outlasts(pool, gang, role, snapshot)
