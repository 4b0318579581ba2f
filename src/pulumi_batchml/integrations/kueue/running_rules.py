"""What goes wrong with a job after Kueue has admitted it."""

from collections.abc import Iterator
from itertools import combinations, product

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.resources import total
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kueue.jobs import Job, on_flavors
from pulumi_batchml.integrations.kueue.queue_rules import job_fault, queued_jobs
from pulumi_batchml.integrations.kueue.queues import Flavor
from pulumi_batchml.integrations.kueue.quota_rules import fit_of
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE


@rule("kueue-flavors-split-gang", WARNING, queued_jobs, KUEUE_RELEASE, KARPENTER)
def flavors_split_gang(job: Job, snapshot: Snapshot) -> Iterator[Fault]:
    """Kueue picks flavors role by role. When one zone's quota is nearly used up, a master runs
    there and its workers in the next zone.

    Fix: select one flavor's labels in every role.
    """
    if (assignment := job.assignment) is None or not assignment.fits:
        return
    needs = [n for n in assignment.needs if n.amounts.get(n.pods.role.accelerator or "")]
    if len(needs) < 2 or len(needs[0].flavors) < 2:
        return
    options = [
        [
            (flavor, _zones(job, need.pods.role, flavor, snapshot))
            for flavor in need.allowed
            if assignment.holds(flavor, need.amounts)
        ]
        for need in needs
    ]
    pairs = (pair for two in combinations(options, 2) for pair in product(*two))
    for (one, here), (other, there) in pairs:
        if one is not other and here and there and here.isdisjoint(there):
            whole = total(need.amounts for need in needs)
            best = next(
                (f for f in needs[0].allowed if f.labels and assignment.holds(f, whole)), one
            )
            selector = ", ".join(f"{key}: {value}" for key, value in best.labels.items())
            more = "" if assignment.holds(best, whole) else ", and give that flavor quota for all"
            yield job_fault(
                job,
                f"its roles may get the flavors {one.entry.name} and {other.entry.name}, which are "
                "in different zones, so its ranks would train across zones",
                f"add nodeSelector {{{selector}}} to every role{more}",
                related=[one.entry, other.entry],
                severity=WARNING,
            )
            return


def _zones(job: Job, role: Role, flavor: Flavor, snapshot: Snapshot) -> frozenset[str]:
    """Empty if they are not known."""
    if ZONE in flavor.labels:
        return frozenset([flavor.labels[ZONE]])
    fit = fit_of(job, on_flavors(role, [flavor]), snapshot)
    zones = [fit.placement.zones(pool) for pool in fit.landing_pools]
    return frozenset() if None in zones else frozenset().union(*filter(None, zones))


@rule("kueue-reclaim-hits-quota", WARNING, queued_jobs, KUEUE_RELEASE)
def reclaim_hits_quota(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue knows which queue borrows, but not which job. When a lender reclaims, it evicts that
    queue's lowest priority, even a gang that was admitted within the queue's own quota.

    Fix: set borrowingLimit to 0, and borrow through a second ClusterQueue with no quota.
    """
    assignment = job.assignment
    if assignment is None or not assignment.fits or job.gang.is_loose or job.gang.minimum < 2:
        return
    if not (queue := assignment.queue).parent:
        return
    for need, flavor in assignment.choices.items():
        if (device := need.pods.role.accelerator) is None or device not in need.amounts:
            continue
        share = (flavor.entry.name, device)
        taken = sum(n.amounts.get(device, 0) for n, f in assignment.choices.items() if f is flavor)
        if not taken <= queue.quota(share).nominal < queue.most(share):
            continue
        for lender in queue.ancestors[-1].below():
            policy = lender.entry and lender.entry.at("spec", "preemption", "reclaimWithinCohort")
            lends = lender.quota(share).nominal > lender.kept(share)
            if lender.entry and lender is not queue and lends and policy not in (None, "Never"):
                yield fault(
                    queue.entry,
                    f"may borrow {device} that ClusterQueue {lender.entry.name} reclaims, which "
                    "can evict a gang that is within this queue's own quota",
                    f"set borrowingLimit of {device} in flavor {share[0]} to 0, and borrow through "
                    "a second ClusterQueue whose nominalQuota is 0",
                    ("spec", "resourceGroups"),
                    [job.entry, lender.entry, job.local_queue],
                )
                return
