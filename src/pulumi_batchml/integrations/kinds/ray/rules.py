"""Rules about what KubeRay does with a cluster or a job."""

import itertools
from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.jobs.gang_flags import operator_family
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.ray.read import (
    NO_MAXIMUM,
    RAY,
    borrows_cluster,
    submission_mode,
)
from pulumi_batchml.integrations.kinds.ray.refusals import refusals
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup

_RAY = gangs_of(RAY)


@rule(
    "rayjob-mode-unsupported",
    ERROR,
    _RAY,
    "KubeRay 1.5 to 1.7.0",
    unless=("operator-gang-scheduler",),
)
def mode_unsupported(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """KubeRay leaves such a RayJob in Initializing, and says why only in its own log: any under
    scheduler-plugins, K8sJobMode under KAI (any before 1.6), clusterSelector under Volcano.
    Our slots on YuniKorn have no place for clusterSelector either.

    Fix: use another submission mode, or another scheduler.
    """
    if (mode := submission_mode(gang.entry)) is None:
        return
    if borrows_cluster(gang.entry) and snapshot.setups.of(YuniKornSetup).own_queues:
        problem = (
            "has a clusterSelector, so it is no part of its cluster's gang, and would wait for a "
            "slot beside that"
        )
        fix = "give it a rayClusterSpec instead, or submit to the cluster with ray job submit"
        yield gang_fault(gang, problem, fix, ("spec", "clusterSelector"))
    if gang.family is None:
        return
    operator = snapshot.around.operator(RAY, gang.namespace)
    is_wired = any(role.scheduler != role.pod_spec.get("schedulerName") for role in gang.roles)
    is_ours = snapshot.admission.is_guarded(gang.namespace)
    if not (operator_family(operator) if operator else is_wired or is_ours or not gang.roles):
        return
    is_old = bool(operator and operator.version and operator.version < (1, 6))
    if gang.family is VOLCANO and borrows_cluster(gang.entry):
        what, fix, key = "clusterSelector", "give it a rayClusterSpec instead", "clusterSelector"
    elif gang.family is COSCHEDULING or (gang.family is KAI and is_old):
        what, fix, key = (
            "RayJobs",
            "use a RayCluster, or another scheduler or release",
            "submissionMode",
        )
    elif gang.family is KAI and mode == "K8sJobMode":
        what, fix, key = mode, "set spec.submissionMode to SidecarMode", "submissionMode"
    else:
        return
    problem = f"will stay Initializing: KubeRay does not support {what} with {gang.family}"
    yield gang_fault(gang, problem, fix, ("spec", key), [operator.entry if operator else None])


@rule("ray-spec-valid", ERROR, _RAY, RAY_RELEASE)
def spec_valid(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """KubeRay's webhooks are off by default, so the API server takes a name that is too long, or
    settings that exclude each other, and no pod ever comes.

    Fix: remove one of the two settings, or shorten the name.
    """
    for path, problem, fix in itertools.islice(refusals(gang.entry), 1):
        yield gang_fault(gang, f"{problem}, which KubeRay refuses, so it gets no pods", fix, path)


@rule("rayjob-keeps-cluster", WARNING, _RAY, RAY_RELEASE)
def keeps_cluster(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """By default a finished RayJob leaves its cluster up, and so its nodes. On our YuniKorn the
    head alone keeps a slot.

    Fix: set shutdownAfterJobFinishes, or a deletionStrategy for both success and failure.
    """
    if gang.kind != "RayJob" or borrows_cluster(gang.entry):
        return
    strategy = gang.entry.at("spec", "deletionStrategy")
    enough = ["DeleteCluster", "DeleteSelf"]
    if not snapshot.setups.of(YuniKornSetup).own_queues:
        enough.append("DeleteWorkers")
    if not strategy:
        keys = ("shutdownAfterJobFinishes", "deletionPolicy")
        is_ended, older_policy = (gang.entry.at("spec", key) for key in keys)
        if not is_ended and older_policy not in enough:
            problem = "keeps its cluster when it has finished, so its nodes are never removed"
            yield gang_fault(gang, problem, f"set spec.{keys[0]} to true", ("spec", keys[0]))
        return
    for outcome, key in {"succeeded": "onSuccess", "failed": "onFailure"}.items():
        if not any(policy in enough for policy in _policies_after(strategy, outcome, key)):
            problem = f"keeps its cluster when it has {outcome}, so its nodes are never removed"
            fix = "give that outcome DeleteCluster, after a while if you want to look at it"
            yield gang_fault(gang, problem, fix, ("spec", "deletionStrategy"))
            return


def _policies_after(strategy: object, outcome: str, key: str) -> list[object]:
    rules = known(dig(strategy, "deletionRules"))
    rules = rules if isinstance(rules, list) else []
    met = (rule for rule in rules if outcome in str(known(dig(rule, "condition"))).lower())
    return [dig(strategy, key, "policy"), *(dig(rule, "policy") for rule in met)]


@rule("ray-replicas-out-of-range", WARNING, _RAY, RAY_RELEASE)
def replicas_in_range(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """KubeRay clamps replicas when it makes pods, but not when it tells Volcano the gang's size.

    Fix: keep replicas between minReplicas and maxReplicas.
    """
    if gang.family is not VOLCANO or gang.is_elastic:
        return
    for role in [role for role in gang.active_roles if "workerGroupSpecs" in role.path]:
        group = gang.entry.at(*role.path[:-1])
        asked, fewest = group.get("replicas") or 0, group.get("minReplicas") or 0
        most = NO_MAXIMUM if group.get("maxReplicas") is None else group["maxReplicas"]
        if not fewest <= asked <= most:
            real = min(max(asked, fewest), most)
            problem = (
                f"will have {real} replicas of {role.name}, but its queue is charged for {asked}"
            )
            yield gang_fault(
                gang, problem, f"set replicas to {real}", (*role.path[:-1], "replicas")
            )
            return


@rule("ray-autoscale-head-only", WARNING, _RAY, RAY_RELEASE)
def head_only(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """With autoscaling the gang is each group's minReplicas, which is 0 by default.

    Fix: set minReplicas to the workers that the job cannot start without.
    """
    workers = [role for role in gang.active_roles if "workerGroupSpecs" in role.path]
    if gang.family is VOLCANO and workers and gang.is_elastic and gang.minimum == 1:
        problem = "is a gang of only its head, so its workers will start one by one"
        fix = "set minReplicas to the workers that it cannot start without"
        yield gang_fault(gang, problem, fix, (*workers[0].path[:-1], "minReplicas"))


@rule("kuberay-podgroup-leak", WARNING, _RAY, "KubeRay before 1.7")
def pod_group_leak(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Older releases keep a RayJob's PodGroup, and so its share of the queue: when it has finished
    (before 1.6), and while it is suspended (before 1.7).

    Fix: upgrade KubeRay to 1.7.
    """
    operator = snapshot.around.operator(RAY, gang.namespace)
    if not (gang.kind == "RayJob" and operator and operator.version and gang.family is VOLCANO):
        return
    if operator.version < (1, 7):
        state = "finished or suspended" if operator.version < (1, 6) else "suspended"
        problem = f"keeps the PodGroups of {state} RayJobs, which hold their queue's capacity"
        path = (*operator.path, "image")
        yield fault(operator.entry, problem, "upgrade KubeRay to 1.7", path, [gang.entry])
