"""Rules that keep the parts of our own platform together."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse

from pulumi_batchml.check.analysis.admission import (
    API,
    NAMESPACE,
    PROTECT,
    WEBHOOKS,
    Cure,
    gives_defaults,
)
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, fault
from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.check.rules.quotas import FITS_QUEUE
from pulumi_batchml.check.rules.rule import OURS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import fits, gang_fault, when
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import can_match, selects
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations import registry

_POLICY, _BINDING = (API, "ValidatingAdmissionPolicy"), (API, "ValidatingAdmissionPolicyBinding")
_GUARD_PARTS = [
    *(
        (kind, labels.GUARD)
        for kind in (WEBHOOKS, ("apps", "Deployment"), ("policy", "PodDisruptionBudget"))
    ),
    *((("", kind), labels.GUARD) for kind in ("Service", "ConfigMap")),
]
_MUTATION = ((API, "MutatingAdmissionPolicy"), (API, "MutatingAdmissionPolicyBinding"))
_LARGE_GANG_NODES = 8
_RESTORE = "put it back as batchml render prints it"


@dataclass(frozen=True)
class Platform:
    """Our teams' namespaces and pools, where the objects hold both."""

    entry: Entry
    teams: list[Entry]


def _is_team(namespace: Entry) -> bool:
    return labels.TEAM in namespace.labels or labels.QUEUES in namespace.annotations


def _platform(snapshot: Snapshot) -> list[Platform]:
    namespaces = snapshot.inventory.of(NAMESPACE)
    teams = [entry for entry in namespaces if attempt(_is_team, entry) is True]
    has_pools = any(pool.is_ours for pool in snapshot.pools.values())
    return [Platform(teams[0], teams)] if teams and has_pools else []


@rule("guard-is-whole", WARNING, _platform, OURS)
def guard_is_whole(platform: Platform, snapshot: Snapshot) -> Iterator[Fault]:
    """The guard fails open, so a missing part shows only as gangs that stall, idle nodes, or jobs
    outside their quota.

    Fix: deploy GangGuard unchanged beside the pools and teams.
    """
    inventory, policies = snapshot.inventory, _policies(snapshot)
    facts = scheduler_facts(snapshot.own_setup.family)
    hooks = ("protect", *(cure.status_hook for cure in facts.status_cures))
    mutations = [(kind, f"{labels.GUARD}-{hook}") for hook in hooks for kind in _MUTATION]
    has_mutations = any(inventory.find(*part) for part in mutations)
    own = mutations if has_mutations else [*_GUARD_PARTS, *_certificate(snapshot)]
    if _has_gate(snapshot):
        own.append((("apps", "Deployment"), labels.RECONCILER))
    parts = [*own, *((kind, name) for name in policies for kind in (_POLICY, _BINDING))]
    if missing := [f"{kind[1]}/{name}" for kind, name in parts if not inventory.find(kind, name)]:
        what = "the guard" if len(missing) == len(parts) else ", ".join(missing)
        yield fault(platform.entry, f"relies on {what}, which the input lacks", _RESTORE)
        return
    bindings = list(filter(None, (inventory.find(_BINDING, name) for name in policies)))
    idle = [one for one in bindings if "Deny" not in (one.at("spec", "validationActions") or ())]
    if all(one.at("spec", "validationActions") == ["Warn"] for one in bindings):
        problem = "has a guard that only warns, so nothing holds a team to its quota or its place"
        yield fault(platform.entry, problem, "remove guard.enforce once the migration is done")
    else:
        yield from (fault(one, "no longer refuses anything", _RESTORE, ("spec",)) for one in idle)
    for team in platform.teams:
        for label in [key for key in (labels.TEAM, labels.GUARDED) if key not in team.labels]:
            problem = f"lacks the label {label}, so the guard passes its pods by"
            yield fault(team, problem, _RESTORE, ("metadata", "labels"))
    for cure, work in _webhook_work(snapshot).items() if has_mutations else ():
        if not any(cure in mutator.cures for mutator in snapshot.admission.mutators):
            yield fault(platform.entry, f"has no policy that {work}", _RESTORE)
    if webhooks := inventory.find(WEBHOOKS, labels.GUARD):
        for problem in _webhook_flaws(webhooks, snapshot, has_mutations):
            yield fault(webhooks, problem, _RESTORE, ("webhooks",))
    if guard := snapshot.admission.guard:
        if guard.entry.at("spec", "replicas") in (None, 0, 1):
            problem = "has no second replica, so pods pass it by while it restarts"
            yield fault(guard.entry, problem, _RESTORE, ("spec", "replicas"))
        if _has_gate(snapshot) and guard.flag("queue-gate") != labels.QUOTA_GATE:
            problem = f"does not add the gate {labels.QUOTA_GATE}, so pods without it are refused"
            yield fault(guard.entry, problem, _RESTORE, guard.path)
        elif facts.lifts_own_gate(snapshot) and not guard.flag("queue-gate"):
            problem = "gates no pods, so those that wait for quota buy nodes"
            yield fault(guard.entry, problem, "leave scheduler.queueGates on", guard.path)


def _has_gate(snapshot: Snapshot) -> bool:
    lends = any(budget.lends for budget in snapshot.budgets.values())
    return lends or scheduler_facts(snapshot.own_setup.family).uses_our_gate


def _certificate(snapshot: Snapshot) -> list[tuple[Kind, str]]:
    """The Secret that the webhook mounts. A live cluster's Secrets are never read."""
    guard = snapshot.inventory.find(("apps", "Deployment"), labels.GUARD)
    if guard and guard.at("metadata", "uid"):
        return []
    volumes = guard.at("spec", "template", "spec", "volumes") if guard else None
    name = otherwise(dig(volumes, 1, "secret", "secretName"), labels.GUARD)
    return [(("", "Secret"), labels.GUARD if is_unknown(name) else str(name))]


def _policies(snapshot: Snapshot) -> list[str]:
    family = snapshot.own_setup.family
    facts = scheduler_facts(family)
    has_own_kind = any(kind.scheduler == family.release.name for kind in JOB_KINDS)
    programs = {one.program for one in snapshot.controllers}
    operators = (o for o in registry.provided("rules", OperatorFacts) if o.program in programs)
    subjects = {
        "jobs": has_own_kind or any(operator.has_job_policy for operator in operators),
        "pods": True,
        "groups": facts.groups_name_queues,
    }
    names = [f"{who}-{what}" for who in ("team", "outsider") for what in subjects if subjects[what]]
    names += ["team-priority", "team-members", *["team-gate"] * _has_gate(snapshot)]
    return [f"batchml-{name}" for name in names]


def _webhook_work(snapshot: Snapshot) -> dict[Cure, str]:
    own = scheduler_facts(snapshot.own_setup.family).status_cures
    return {**own, PROTECT: "protects new pods"}


def _webhook_flaws(webhooks: Entry, snapshot: Snapshot, has_mutations: bool) -> Iterator[str]:
    mutators = [mutator for mutator in snapshot.admission.mutators if mutator.entry is webhooks]
    guarded = {labels.GUARDED: "true"}
    for cure, work in () if has_mutations else _webhook_work(snapshot).items():
        selectors = [mutator.selectors[0] for mutator in mutators if cure in mutator.cures]
        if not any(selects(selector, guarded) for selector in selectors):
            yield f"has no webhook that {work} in the teams' namespaces"
    for webhook in filterfalse(gives_defaults, webhooks.at("webhooks") or ()):
        if webhook.get("failurePolicy") != "Ignore":
            yield "does not fail open, so while the guard is down no pod starts or reports"
        sees_new_pods = dig(webhook, "rules", 0, "resources") != ["pods/status"]
        is_everywhere = selects(webhook.get("namespaceSelector"), {})
        if (sees_new_pods and is_everywhere) or not webhook.get("matchConditions"):
            yield "is also sent pods that are no gang's, and would gate them for good"


@rule("team-has-queues", WARNING, _platform, OURS)
def team_has_queues(platform: Platform, snapshot: Snapshot) -> Iterator[Fault]:
    """Admission sends a team's pods to the queues that its namespace names, and to no other.

    Fix: deploy the team's queues, and their pools, with its namespace.
    """
    for team in platform.teams if snapshot.own_setup.reads_queues else ():
        named = filter(None, str(team.annotations.get(labels.QUEUES) or "").split(", "))
        for name in named:
            queue = snapshot.own_setup.queues.get(name)
            pools = (
                [f"NodePool/{pool}" for pool in queue.nodes if pool not in snapshot.pools]
                if queue
                else []
            )
            for missing in pools if queue else [f"Queue/{name}"]:
                yield fault(team, f"uses {missing}, which the input lacks", _RESTORE)


@rule(
    "gang-uses-own-queue",
    ERROR,
    when(lambda snapshot: snapshot.queues, fits),
    OURS,
    unless=("gang-queue-exists",),
    decides_fit=True,
)
def uses_own_queue(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Admission lets a pod onto one of our pools only through its team's queue for that pool.

    Fix: run the job through batchml prepare.
    """
    gang = fit.gang
    for one in fit.roles:
        if not (one.placement.is_confined and one.pool and one.pool.is_ours):
            continue
        queue, pool = snapshot.queue_of(gang), one.pool.name
        team = snapshot.inventory.find(NAMESPACE, gang.namespace or "")
        due = team.annotations.get(labels.QUEUE_FOR_POOL + pool) if team else None
        is_right = queue is not None and pool in queue.nodes
        if queue and is_right and gang.namespace:
            is_due = due in [n.removeprefix("root.") for n in (queue.name, queue.parent or "")]
            is_right = is_due if team else queue.team in (None, gang.namespace)
        is_alone = gang.operator is None and not (gang.is_grouped or gang.may_use_gpus)
        if queue and queue.pool != pool and is_alone and labels.HELPER not in one.role.annotations:
            is_right = False  # The helpers are for gangs with GPUs.
        if not is_right:
            problem = (
                f"{one.role.name} goes to pool {pool} by no queue that its namespace has there"
            )
            fix = "run it through batchml prepare for its team"
            yield gang_fault(gang, f"{problem}, so it will be refused", fix, related=[team])
            return


@rule(
    "gang-needs-reservation",
    WARNING,
    when(lambda snapshot: snapshot.queues, fits),
    OURS,
    unless=(FITS_QUEUE,),
)
def needs_reservation(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """EC2 often has only some of eight or more GPU nodes. Those then idle, and are paid for, until
    the rest come.

    Fix: give the pool a reservation, or a startDeadline, or several zones, which bring one.
    """
    reserved = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["reserved"]}
    for name, nodes in (fit.nodes or {}).items():
        pool = snapshot.pools[name]
        if nodes < _LARGE_GANG_NODES or not (pool.is_ours and pool.has_gpus) or pool.is_fake:
            continue
        if not (
            can_match(reserved, pool.labels) or labels.START_DEADLINE in pool.entry.annotations
        ):
            fix = f"set pools.{name}.reservation"
            if snapshot.is_held_by_gate(snapshot.queue_of(fit.gang)):
                fix += ", or its startDeadline to release them, or its zones to try elsewhere"
            problem = (
                f"needs {nodes} nodes of pool {name} at once and none is reserved, so it may hold "
                "idle nodes while EC2 lacks the rest"
            )
            yield gang_fault(fit.gang, problem, fix, related=[pool.entry])
