"""Rules about what KubeRay does with a cluster or a job."""

import itertools
from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault
from pulumi_batchml.check.rules.operator_facts import FlagFacts, OperatorFacts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After, HoldsFor, rules_in
from pulumi_batchml.core.jobs.family import pairings_of
from pulumi_batchml.core.jobs.gang_flags import operator_family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.errors import suggest
from pulumi_batchml.integrations import registry
from pulumi_batchml.integrations.kinds.ray import federation_rules, growth_rules, start_rules
from pulumi_batchml.integrations.kinds.ray.read import (
    GANG_LABEL,
    RAY,
    borrows_cluster,
    submission_mode,
)
from pulumi_batchml.integrations.kinds.ray.refusals import refusals
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.ray.scheduler_limits import RayJobLimit

_RAY = gangs_of(RAY)


@rule(
    "rayjob-mode-unsupported",
    ERROR,
    _RAY,
    "KubeRay 1.5 to 1.7.0",
    unless=("operator-gang-scheduler",),
    explains=("gang-has-group",),
)
def mode_unsupported(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """KubeRay leaves such a RayJob in Initializing, and says why only in its own log: any under
    scheduler-plugins, K8sJobMode under KAI (any before 1.6), clusterSelector under Volcano.
    Our platform on YuniKorn has no place for clusterSelector either.

    Fix: use another submission mode, or another scheduler.
    """
    if submission_mode(gang.entry) is None:
        return
    if borrows_cluster(gang.entry) and snapshot.once(_marks_gangs_on_pods):
        problem = (
            "has a clusterSelector, so it is no part of its cluster's gang, and would wait for "
            "room beside that"
        )
        fix = "give it a rayClusterSpec instead, or submit to the cluster with ray job submit"
        yield gang_fault(gang, problem, fix, ("spec", "clusterSelector"))
    if gang.family is None:
        return
    operator = snapshot.around.operator(RAY, gang.namespace)
    is_wired = _gets_scheduler_name(gang)
    is_ours = snapshot.admission.is_guarded(gang.namespace)
    if not (operator_family(operator) if operator else is_wired or is_ours or not gang.roles):
        return
    for limit in registry.provided("rules", RayJobLimit):
        if limit.family is gang.family and (found := limit.find(gang.entry, operator)):
            what, fix, key = found
            problem = f"will stay Initializing: KubeRay does not support {what} with {gang.family}"
            related = [operator.entry if operator else None]
            yield gang_fault(gang, problem, fix, ("spec", key), related)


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
    """By default a finished RayJob leaves its cluster up, and so its nodes. In a slot of
    release 0.1.0 the head alone keeps the next job out.

    Fix: set shutdownAfterJobFinishes, or a deletionStrategy for both success and failure.
    """
    if gang.kind != "RayJob" or borrows_cluster(gang.entry):
        return
    strategy = gang.entry.at("spec", "deletionStrategy")
    enough = ["DeleteCluster", "DeleteSelf"]
    if not snapshot.once(_has_slots):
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


def _marks_gangs_on_pods(snapshot: Snapshot) -> bool:
    """Whether the platform is ours, and its scheduler has no PodGroups."""
    return bool(snapshot.queues) and not snapshot.own_setup.family.makes_pod_groups


def _has_slots(snapshot: Snapshot) -> bool:
    """Whether our platform's queues count jobs."""
    return any(queue.jobs_at_once is not None for queue in snapshot.queues.values())


def _gets_scheduler_name(gang: Gang) -> bool:
    return any(role.scheduler != role.pod_spec.get("schedulerName") for role in gang.roles)


class _KubeRay(OperatorFacts):
    derives_minimum = True
    grouping_fix = f"label it with {GANG_LABEL}"
    has_run_names = True

    def may_label(self, key: str, job: Entry) -> bool:
        return "/" in key


class _Flag(FlagFacts):
    def flaw(self, name: str, operator: Controller, snapshot: Snapshot) -> tuple[str, str] | None:
        if operator.is_on("enable-batch-scheduler"):
            problem = f"has both --enable-batch-scheduler and --{self.flag}, so it exits at once"
            return problem, "keep only the second; in the chart, batchScheduler.name"
        names = [its.known_as for _, its in pairings_of(RAY) if its.known_as]
        if name not in (*names, "default"):
            return f"does not know the scheduler {name}, so it exits", suggest(name, names)
        return None

    def is_relied_on(self, gang: Gang) -> bool:
        return gang.operator_groups or _gets_scheduler_name(gang)


PROVIDES = (
    After("gang-has-controllers", mode_unsupported, spec_valid, keeps_cluster),
    After("ray-spec-valid", *rules_in(start_rules, growth_rules)),
    *federation_rules.PROVIDES,
    _KubeRay(RAY),
    _Flag(RAY),
    HoldsFor(
        RAY_RELEASE, "operator-flags-valid", "operator-gang-scheduler", "operator-watches-namespace"
    ),
)
