"""Rules about what keeps Karpenter from evicting a gang's own pods."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.eviction import (
    drifts,
    is_exposed,
    is_protected,
    mark_flaw,
    repacks,
)
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import PRIORITY_CLASS, Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, gangs
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang

_WEIGHTLESS_PRIORITY = -(2**25)


@rule(
    "gang-pod-do-not-disrupt",
    WARNING,
    fits,
    KARPENTER,
    "durations from Karpenter 1.12",
    unless=("gang-pod-unpinned",),
)
def do_not_disrupt(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Only this annotation keeps drift off a busy node, and only as "true" or a Go duration that
    outlasts the job. Karpenter no longer reads do-not-evict.

    Fix: annotate each pod template with karpenter.sh/do-not-disrupt: "true".
    """
    gang = fit.gang
    for one in fit.roles:
        role = one.role
        if (flaw := mark_flaw(gang, role, snapshot)) is None or is_protected(gang, role, snapshot):
            continue
        pools = list(one.landing_pools)
        if flaw:
            problem = f"{role.name} {flaw}"
        else:
            pools = [pool for pool in pools if drifts(pool) and not repacks(pool)]
            if role.is_replaceable or not pools:
                continue
            problem = (
                f"{role.name} is not marked do-not-disrupt, so drift of pool {pools[0].name} "
                "evicts it"
            )
        fix = f'annotate each pod template with {labels.DO_NOT_DISRUPT}: "true"'
        related = (pool.entry for pool in pools)
        yield gang_fault(gang, problem, fix, ("metadata", "annotations"), related, role=role)
        return


@rule("gang-priority-floor", WARNING, gangs, "Karpenter 1.14")
def priority_floor(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter takes a node for empty if its pods have a priority of -33554432 or less.

    Fix: raise the priority, or mark the pods do-not-disrupt.
    """
    for role in gang.roles:
        name = role.pod_spec.get("priorityClassName") or gang.priority_class
        found = snapshot.inventory.find(PRIORITY_CLASS, name) if name else None
        value = known(found.at("value") if found else role.pod_spec.get("priority"))
        if (
            isinstance(value, int)
            and value <= _WEIGHTLESS_PRIORITY
            and is_exposed(gang, role, snapshot)
        ):
            problem = f"{role.name} has the priority {value}, so its node may be removed as empty"
            fix = f"use a priority above {_WEIGHTLESS_PRIORITY}"
            yield gang_fault(gang, problem, fix, ("spec", "priorityClassName"), [found], role=role)
            return
