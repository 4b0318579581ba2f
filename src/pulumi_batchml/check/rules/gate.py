"""Rules about what our gate needs of pools, and takes jobs to be."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.agent.gate.reading import read_pool
from pulumi_batchml.agent.gate.stored import UNREADABLE
from pulumi_batchml.check.analysis.allowance import has_neighbours
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, fault
from pulumi_batchml.check.rules.quotas import FITS_QUEUE
from pulumi_batchml.check.rules.rule import OURS, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, gangs, when
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.tenants import apart_from_others, tenant_of
from pulumi_batchml.errors import InputError

_REPLICAS = ("spec", "replicas")
_MARK = ("metadata", "annotations", labels.PREEMPTIBLE)


@dataclass(frozen=True)
class _Object:
    """As a rule's subject."""

    entry: Entry


def _gated_pools(snapshot: Snapshot) -> list[Pool]:
    named = {pool for budget in snapshot.budgets.values() if budget.lends for pool in budget.nodes}
    return [pool for name, pool in snapshot.pools.items() if name in named]


@rule("gate-knows-pool", ERROR, _gated_pools, OURS)
def knows_pool(pool: Pool, _: Snapshot) -> Iterator[Fault]:
    """The gate takes the size of a node, and how many there may be, from the NodePool's
    annotations. Without them it lets no job of the pool in.

    Fix: deploy the pool with this release, and override none of its annotations.
    """
    try:
        read_pool(pool.entry.value)
    except (*UNREADABLE, InputError):
        problem = (
            f"lacks {labels.ROOM} or {labels.NODES_FOR_QUEUES}, or has one that the gate cannot "
            "read, so its jobs will stay gated"
        )
        yield fault(pool.entry, problem, "put them back as batchml render prints them", _MARK[:-1])


def _reconcilers(snapshot: Snapshot) -> list[_Object]:
    found = snapshot.inventory.find(("apps", "Deployment"), labels.RECONCILER)
    lends = any(budget.lends for budget in snapshot.budgets.values())
    return [_Object(found)] if found and lends else []


@rule("gate-has-reconciler", ERROR, _reconcilers, OURS)
def has_reconciler(reconciler: _Object, _: Snapshot) -> Iterator[Fault]:
    """Only the reconciler lifts the gate, so no job starts while none runs. A warning where it has
    no standby.

    Fix: keep its two replicas.
    """
    entry, fix = reconciler.entry, "set spec.replicas to 2"
    if (replicas := known(entry.at(*_REPLICAS))) == 0:
        yield fault(entry, "has no replica, so every job will stay gated", fix, _REPLICAS)
    elif replicas in (None, 1):
        problem = "has no standby, so no job starts while it is replaced"
        yield fault(entry, problem, fix, _REPLICAS, severity=WARNING)


@rule("gang-preemptible-holds", WARNING, when(lambda snapshot: snapshot.queues, gangs), OURS)
def preemptible_holds(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A job borrows idle quota only if `batchml.io/preemptible` is exactly `true`, and our gate
    holds its queue.

    Fix: write `"true"`, or remove the annotation.
    """
    written = gang.entry.annotations.get(labels.PREEMPTIBLE)
    if written is not None and label_text(written) not in ("true", "false"):
        problem = f"has {labels.PREEMPTIBLE}: {written}, which the gate takes for false"
        yield gang_fault(gang, problem, 'write "true" or "false"', _MARK)
        return
    queue = snapshot.queue_of(gang) if gang.is_preemptible else None
    if queue and queue.pool and not snapshot.is_held_by_gate(queue):
        problem = f"is preemptible, but no gate is known to lend idle quota to queue {queue.name}"
        fix = "remove the annotation, or have the platform's owner turn guard.reconciler on"
        yield gang_fault(gang, problem, fix, _MARK, [queue.entry])


def _pods(snapshot: Snapshot) -> list[_Object]:
    return list(map(_Object, snapshot.inventory.of(("", "Pod")))) if snapshot.budgets else []


@rule("preemptible-pod-returns", WARNING, _pods, OURS)
def pod_returns(pod: _Object, _: Snapshot) -> Iterator[Fault]:
    """The gate evicts by deleting pods, and leaves it to their owner to make them again.

    Fix: give the pod an owner such as a Deployment, or remove `batchml.io/preemptible`.
    """
    is_preemptible = label_text(pod.entry.annotations.get(labels.PREEMPTIBLE)) == "true"
    if is_preemptible and not pod.entry.at("metadata", "ownerReferences"):
        problem = "is preemptible and has no owner to make it again, so an eviction ends it"
        yield fault(pod.entry, problem, "run it as a Deployment, or remove the annotation", _MARK)


@rule(
    "gang-keeps-to-own-nodes",
    WARNING,
    when(lambda snapshot: snapshot.budgets, fits),
    OURS,
    unless=(FITS_QUEUE, "gang-uses-own-queue"),
)
def keeps_to_own_nodes(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Schedulers put a small pod on any node with room. On another team's, it keeps that team from
    having the node whole, and its own team is charged for a part of each such node.

    Fix: run the job through batchml prepare, also after a change to `batchml.io/preemptible`.
    """
    budget = snapshot.budget_of(snapshot.queue_of(fit.gang))
    if budget is None or budget.team is None or not has_neighbours(budget, snapshot.pools):
        return
    job = fit.gang.entry
    if any(job.kind == (k.group, k.kind) and k.restarts_on_change(job.value) for k in JOB_KINDS):
        return  # `prepare` leaves these as they are.
    tenant = tenant_of(budget, fit.gang.is_preemptible)
    for one in fit.roles:
        role = one.role
        if not (one.pool and one.pool.name in budget.nodes):
            continue
        terms = dig(role.pod_spec, "affinity", "podAntiAffinity", REQUIRED) or ()
        is_apart = role.labels.get(labels.TENANT) == tenant and apart_from_others(tenant) in terms
        if one.pool.has_room_beside(role.requests) and not is_apart:
            yield gang_fault(
                fit.gang,
                f"{role.name} takes part of a node, and is not kept to the nodes of tenant "
                f"{tenant}, so it may pin another's",
                f"run it through batchml prepare --team {budget.team}",
                role=role,
            )
            return
