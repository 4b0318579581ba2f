"""Rules that make Karmada send a gang whole to one cluster."""

from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.integrations.karmada.analysis import (
    CLUSTER,
    KARMADA,
    Propagation,
    is_unsized,
    job_policies,
    propagations,
)
from pulumi_batchml.integrations.karmada.detect import KARMADA_SCHEDULER

_PLACEMENT = ("spec", "placement")
_ONE_CLUSTER = "{spreadByField: cluster, minGroups: 1, maxGroups: 1}"
_DUPLICATED = "set replicaSchedulingType to Duplicated"
_MODELS_GATE = "CustomizedClusterResourceModeling"


@rule("karmada-max-groups-missing", ERROR, propagations, KARMADA, is_self_contained=True)
def max_groups_missing(policy: Propagation, _: Snapshot) -> Iterator[Fault]:
    """A cluster constraint without maxGroups is admitted, and then selects no cluster.

    Fix: set maxGroups to 1.
    """
    constraint = _cluster_constraint(policy)
    if constraint is not None and not constraint.get("maxGroups") and not _ignores_spread(policy):
        problem = "has a cluster constraint without maxGroups, so its jobs are never scheduled"
        path = (*_PLACEMENT, "spreadConstraints")
        yield fault(policy.entry, problem, "set maxGroups to 1", path, policy.jobs)


@rule(
    "karmada-gang-single-cluster",
    ERROR,
    propagations,
    KARMADA,
    unless=("karmada-max-groups-missing",),
)
def single_cluster(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Unless a spread constraint holds it to one, each matching cluster gets a whole copy of a job,
    or a part of its workers, even under Aggregated. A warning where copies may be meant.

    Fix: add a constraint of one cluster, with Duplicated.
    """
    if _is_held_to_one(policy) or (count := _clusters(policy, snapshot)) == 1:
        return
    scheduling = policy.at("placement", "replicaScheduling")
    is_divided = scheduling is not None and scheduling.get("replicaSchedulingType") != "Duplicated"
    yield fault(
        policy.entry,
        f"does not hold a {policy.target[1]} to one cluster, so each of "
        f"{count or 'those that match'} gets a copy or a part of it",
        f"add the spread constraint {_ONE_CLUSTER}, and {_DUPLICATED}",
        _PLACEMENT,
        policy.jobs,
        error_if(is_divided and count is not None),
    )


@rule("karmada-spread-ignored", ERROR, propagations, KARMADA)
def spread_ignored(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Divided and Weighted with no or static weights, which an empty replicaScheduling also means,
    makes Karmada ignore spread constraints.

    Fix: use Duplicated.
    """
    if _is_held_to_one(policy) and _ignores_spread(policy) and _clusters(policy, snapshot) != 1:
        problem = (
            "divides by static weight, which voids its limit of one cluster, so each gets a copy"
        )
        yield fault(
            policy.entry, problem, _DUPLICATED, (*_PLACEMENT, "replicaScheduling"), policy.jobs
        )


@rule(
    "karmada-capacity-on-karpenter",
    ERROR,
    propagations,
    KARMADA,
    KARPENTER,
    unless=("karmada-gang-single-cluster",),
)
def capacity_on_karpenter(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Aggregated and dynamic weights count only nodes that exist. A member at zero gets no job, and
    so never grows. An error where the gang's pools are in sight.

    Fix: use Duplicated with a constraint of one cluster.
    """
    scheduling = policy.at("placement", "replicaScheduling")
    if scheduling is None or scheduling.get("replicaSchedulingType") == "Duplicated":
        return
    pools = [held.pool for held in snapshot.gang_pools]
    if _ignores_spread(policy) or (pools and all(pool.is_static for pool in pools)):
        return
    if is_unsized(policy.target, snapshot):
        return
    yield fault(
        policy.entry,
        "places a job only where its nodes already exist, so never on a member at zero",
        _DUPLICATED,
        (*_PLACEMENT, "replicaScheduling"),
        policy.jobs,
        error_if(bool(pools and policy.gangs) and _is_held_to_one(policy)),
    )


@rule(
    "karmada-fallback-ignores-room",
    WARNING,
    job_policies,
    KARMADA,
    unless=("karmada-spread-ignored",),
)
def fallback_ignores_room(policy: Propagation, _: Snapshot) -> Iterator[Fault]:
    """Under Duplicated, which is the default, and under static weights, the first of a policy's
    clusterAffinities takes every job, however full it is. A policy with a failover is taken to
    mean the others for that. Karmada refuses overflowAffinities under those two.

    Fix: list the clusters in one clusterAffinity, of which Karmada prefers one that has room.
    """
    groups = policy.at("placement", "clusterAffinities") or ()
    scheduling = policy.at("placement", "replicaScheduling")
    is_duplicated = scheduling is None or scheduling.get("replicaSchedulingType") == "Duplicated"
    if not (is_duplicated or _ignores_spread(policy)):
        return
    if any(group.get("overflowAffinities") for group in groups):
        outcome = "Karmada will not take its overflowAffinities"
    elif len(groups) > 1 and not policy.at("failover"):
        outcome = "jobs wait in the first of its clusterAffinities when that is full"
    else:
        return
    how = "as Duplicated" if is_duplicated else "by static weight"
    fix = "replace clusterAffinities with one clusterAffinity of all their clusters"
    fix += f", and add the spread constraint {_ONE_CLUSTER}" * (not _is_held_to_one(policy))
    fix += f", and {_DUPLICATED}" * (not is_duplicated)
    problem = f"schedules {how}, which never finds a cluster too full, so {outcome}"
    yield fault(policy.entry, problem, fix, (*_PLACEMENT, "clusterAffinities"), policy.jobs)


@rule("karmada-models-hide-gpus", WARNING, propagations, KARMADA)
def models_hide_gpus(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Each new Cluster gets resource models of only CPU and memory, on which any GPU job fits zero
    times. Karmada then ignores free GPUs, or never schedules the job.

    Fix: turn CustomizedClusterResourceModeling off on the scheduler.
    """
    scheduler = snapshot.around.operator(KARMADA_SCHEDULER)
    jobs = [gang.entry for gang in policy.gangs if gang.uses_gpus]
    if not jobs or (scheduler and not scheduler.gate(_MODELS_GATE, True)):
        return
    if is_unsized(policy.target, snapshot):
        return
    clusters = snapshot.inventory.of(CLUSTER)
    makes = {role.accelerator for gang in policy.gangs for role in gang.active_roles}
    # One that is not created yet will be given the default models.
    blind = [
        cluster
        for cluster in clusters
        for models in [cluster.at("spec", "resourceModels")]
        if any(make and make not in repr(models) for make in makes)
        and (models or (scheduler and cluster.at("status") is None))
    ]
    holder = scheduler.entry if scheduler and (blind or not clusters) else next(iter(blind), None)
    if holder:
        problem = "sizes clusters by resource models that have no GPUs, so free GPUs are not seen"
        fix = f"run karmada-scheduler with the gate {_MODELS_GATE}=false"
        yield fault(holder, problem, fix, related=[*blind, policy.entry, *jobs])


@rule("karmada-failover-double-run", WARNING, propagations, KARMADA)
def double_run(policy: Propagation, _: Snapshot) -> Iterator[Fault]:
    """By default failover keeps the old copy while the new one starts, and both write the same
    checkpoints.

    Fix: set purgeMode to Directly.
    """
    for level in ("application", "cluster"):
        failover = policy.at("failover", level)
        mode = None if failover is None else failover.get("purgeMode") or "Gracefully"
        if mode not in (None, "Directly", "Immediately"):
            problem = f"fails over with purgeMode {mode}, so two copies of a job may run at once"
            path = ("spec", "failover", level)
            yield fault(policy.entry, problem, "set purgeMode to Directly", path, policy.jobs)


def _cluster_constraint(policy: Propagation) -> Any:
    constraints = policy.at("placement", "spreadConstraints") or ()
    by_field = (one for one in constraints if not one.get("spreadByLabel"))
    return next((one for one in by_field if one.get("spreadByField") in (None, "cluster")), None)


def _is_held_to_one(policy: Propagation) -> bool:
    return bool((_cluster_constraint(policy) or {}).get("maxGroups") == 1)


def _ignores_spread(policy: Propagation) -> bool:
    scheduling = policy.at("placement", "replicaScheduling")
    return (
        scheduling is not None
        and scheduling.get("replicaSchedulingType") != "Duplicated"
        and scheduling.get("replicaDivisionPreference") != "Aggregated"
        and not (scheduling.get("weightPreference") or {}).get("dynamicWeight")
    )


def _clusters(policy: Propagation, snapshot: Snapshot) -> int | None:
    """The most that one of its affinities matches. None: that is not known."""
    affinities = policy.at("placement", "clusterAffinities") or [
        policy.at("placement", "clusterAffinity")
    ]
    counts = []
    for affinity in (affinity or {} for affinity in affinities):
        members = snapshot.inventory.of(CLUSTER)
        names = affinity.get("clusterNames") or [
            member.name
            for member in members
            if selects(affinity.get("labelSelector"), member.labels)
        ]
        counts.append(len(set(names) - set(affinity.get("exclude") or ())))
    return max(counts) if all(counts) else None
