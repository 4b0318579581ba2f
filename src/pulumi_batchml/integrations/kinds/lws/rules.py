"""Rules about LeaderWorkerSet."""

import bisect
from collections.abc import Iterator

from pulumi_batchml.check.analysis.allowance import allowance
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.resource_quotas import charge_of, quotas_of
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault
from pulumi_batchml.check.rules.fit import FITS_LIMITS, FITS_NODE
from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.check.rules.quotas import FITS_QUEUE, FITS_RESOURCE_QUOTA, over
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.jobs.family import pairings_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.resources import passed
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.lws.keys import EXCLUSIVE_KEYS
from pulumi_batchml.integrations.kinds.lws.read import LWS, PROVIDER, manager_config
from pulumi_batchml.integrations.kinds.lws.release import LWS_RELEASE

_ROLLOUT = ("spec", "rolloutStrategy", "rollingUpdateConfiguration")


@rule("lws-exclusive-placement", ERROR, gangs_of(LWS), LWS_RELEASE)
def exclusive_placement(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Under exclusive placement, a replica gets its workers only once its leader has a node. In a
    gang, the leader gets no node until they exist. Subgroups that each want a zone or a node to
    themselves need nodes that no quota has counted.

    Fix: remove the annotation. A pool keeps a gang in one zone, and can have a placement group.
    """
    if not gang.is_grouped or (gang.operator_groups and gang.minimum == 1):
        return
    for key in [key for key in EXCLUSIVE_KEYS if key in gang.entry.annotations]:
        problem = "asks for exclusive placement, under which a replica cannot start as one gang"
        path = ("metadata", "annotations", key)
        yield gang_fault(gang, problem, f"remove the annotation {key}", path)


@rule(
    "lws-replicas-fit-quota",
    WARNING,
    fits,
    LWS_RELEASE,
    unless=(FITS_NODE, FITS_QUEUE, FITS_LIMITS, FITS_RESOURCE_QUOTA),
    decides_fit=True,
)
def replicas_fit_quota(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Replicas beyond the quota or the pools' limits wait. A rolling update counts them as
    unavailable, and with a maxUnavailable of 0 it needs room for one more. Either can stop it for
    good. Where replicas are no gangs, the leaders can take all the room, and none is ever whole.

    Fix: lower replicas, or let an update replace a replica in its own room.
    """
    gang, replicas = fit.gang, fit.gang.copies
    if gang.operator != LWS:
        return
    if replicas > 1 and (bound := _passed_bound(fit.repeated(replicas), snapshot)):
        name, entry = bound
        outcome = "some will wait, and hold up its rolling updates"
        if not gang.is_grouped and gang.replicas > 1:
            outcome = "their leaders may leave room for no whole replica"
        problem = f"has {replicas} replicas, and {name} cannot hold them all, so {outcome}"
        too_many = bisect.bisect_left(
            range(replicas), True, 1, key=lambda n: bool(_passed_bound(fit.repeated(n), snapshot))
        )
        fix = f"lower replicas to {too_many - 1}, or raise the limit of {name}"
        yield gang_fault(gang, problem, fix, ("spec", "replicas"), [entry])
    elif _keeps_all(gang, replicas) and (
        bound := _passed_bound(fit.repeated(replicas + 1), snapshot)
    ):
        name, entry = bound
        problem = (
            f"fills {name} and stops no replica before a new one is ready, so its rolling updates "
            "will never end"
        )
        path = (*_ROLLOUT, "maxUnavailable")
        yield gang_fault(gang, problem, "set maxUnavailable to 1", path, [entry])


def _passed_bound(fit: GangFit, snapshot: Snapshot) -> tuple[str, Entry | None] | None:
    """The first that these pods together do not fit."""
    gang = fit.gang
    if budget := snapshot.budget_of(snapshot.own_setup.queue_of(gang)):
        most = allowance(budget, snapshot.pools, gang.is_preemptible)
        return None if most.holds(fit) else (f"queue {budget.queue}", budget.entry)
    own = snapshot.queue_of(gang)
    for queue in snapshot.setups[gang.family].lineage(own) if own and gang.family else ():
        if over(fit.requests, queue):
            return f"queue {queue.name}", queue.entry
    for entry, hard in quotas_of(gang, snapshot):
        if passed(charge_of(gang), hard):
            return entry.reference, entry
    if snapshot.pools and fit.launches and fit.is_within_limits is False:
        pool = next(pool for pool, taken in fit.charges.items() if passed(taken, pool.limits))
        return f"pool {pool.name}", pool.entry
    return None


def _keeps_all(gang: Gang, replicas: int) -> bool:
    """A percentage is rounded down."""
    written = str(gang.entry.at(*_ROLLOUT, "maxUnavailable"))
    percent = written.removesuffix("%")
    if percent != written and percent.isdecimal() and len(percent) < 4:
        return int(percent) * replicas < 100
    return written == "0"


class _Lws(OperatorFacts):
    def grouping(self, gang: Gang, snapshot: Snapshot) -> tuple[str, Entry | None] | None:
        family, name = next((one, its.known_as) for one, its in pairings_of(LWS) if its.known_as)
        if gang.family not in (None, family):
            return None
        config, provider = manager_config(snapshot.inventory)
        holder = config.reference if config else "its controller's config, and check that too"
        steps = [f"set schedulerName to {family.pod_name} in each template"] * (not gang.family)
        steps += [f"set {'.'.join(PROVIDER)} to {name} in {holder}"] * (provider is not family)
        return ", and ".join(steps), config

    def late_role_fix(self, role: Role) -> tuple[str, KeyPath]:
        return "set startupPolicy to LeaderCreated", ("spec", "startupPolicy")


PROVIDES = (
    After("gang-no-depends-on", exclusive_placement),
    After(FITS_QUEUE, replicas_fit_quota),
    _Lws(LWS),
)
