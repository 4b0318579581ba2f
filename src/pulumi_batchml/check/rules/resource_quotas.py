"""Rules about a namespace's ResourceQuotas."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.made_pods import Workload, ranges_over, workloads
from pulumi_batchml.check.analysis.resource_quotas import (
    LIMITS,
    Charged,
    Quota,
    charged_pods,
    has_quotas,
    other_charges,
    quotas_over,
)
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.quotas import BEFORE_SIZE, FITS_QUEUE, FITS_RESOURCE_QUOTA
from pulumi_batchml.check.rules.refusals import Refusal, filled_in, refusal_fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import CPU, MEMORY, describe, largest, passed, times, total
from pulumi_batchml.messages import in_words

_UNDER_QUOTA = when(has_quotas, workloads)
_SMALL = {CPU: "100m", MEMORY: "128Mi"}


@rule("pod-states-quota-resources", ERROR, _UNDER_QUOTA, KUBERNETES, decides_fit=True)
def states_resources(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """A ResourceQuota on CPU or memory refuses a pod if any container, even an init container,
    does not state that request or limit, and no LimitRange fills it in.

    Fix: state it in every container, or add a LimitRange with defaults.
    """
    refusals = [
        refusal
        for quota in quotas_over(workload, snapshot)
        for one in charged_pods(quota, workload.with_placeholders, workload, snapshot)
        for refusal in _unstated(one, quota, snapshot)
    ]
    real = [one for one in refusals if not one.pod.is_placeholder]
    yield from refusal_fault(workload, real or refusals)


def _unstated(charged: Charged, quota: Quota, snapshot: Snapshot) -> Iterator[Refusal]:
    if any(dig(charged.stored, "resources", key) for key in ("requests", "limits")):
        return  # The pod's own stand for its containers'.
    for at, _ in charged.pod.containers:
        stated = dig(charged.stored, *at, "resources")
        settings: dict[KeyPath, str] = {}
        keys = []
        for name, small in _SMALL.items():
            for section, counted in (("requests", name), ("limits", LIMITS + name)):
                if counted in quota.hard and name not in stated[section]:
                    settings["resources", section, name] = str(stated["requests"].get(name, small))
                    keys.append(quota.keys[counted])
        if keys:
            listed, holder = in_words(keys), quota.entry.reference
            yield Refusal(
                charged.pod,
                at,
                f"states no {listed}, which {holder} demands",
                settings,
                barrier=quota.entry,
                relief=f"remove {listed} from spec.hard of {holder}",
                doubt=charged.doubt or filled_in(snapshot, str(next(iter(settings))[1])),
            )


@rule(
    FITS_RESOURCE_QUOTA,
    ERROR,
    _UNDER_QUOTA,
    KUBERNETES,
    unless=(*BEFORE_SIZE, FITS_QUEUE),
    decides_fit=True,
)
def fits_resource_quota(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """A ResourceQuota refuses pods one by one, so a larger gang gets only some of them. It also
    counts limits, claims and their storage, and the Services and other objects that an operator
    makes. A warning for pods that can work without the rest.

    Fix: raise the ResourceQuota, or shrink the job.
    """
    for quota in quotas_over(workload, snapshot):
        faults = [] if quota.bans_affinity else list(_over(quota, workload, snapshot))
        yield from faults
        if faults and quota.entry.namespace and not workload.entry.namespace:
            return  # It goes to only one namespace.


def _over(quota: Quota, workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    gang, holder = workload.gang, quota.entry.reference
    pods = list(charged_pods(quota, workload.pods, workload, snapshot))
    charges = [(one.pod.role, one.charge) for one in pods]
    others = {} if quota.scopes else other_charges(workload, snapshot)
    singly = largest([others, *(each for role, each in charges if role.minimum or role.is_awaited)])
    together = total(times(each, role.minimum if gang else role.replicas) for role, each in charges)
    needed = largest([singly, together])
    if not (names := passed(needed, quota.hard)):
        return
    doubts = [quota.doubt_for(workload), *(one.doubt for one in pods)]
    name, doubt = names[0], next(filter(None, doubts), None)
    if name in others:
        amount, limit = (format_quantity(one[name]) for one in (needed, quota.hard))
        problem = f"needs {amount} of {quota.keys[name]}, but {holder} allows {limit}, so it "
        problem += "cannot get all that it needs"
    else:
        amount, limit = (describe(name.removeprefix(LIMITS), n[name]) for n in (needed, quota.hard))
        problem = f"needs {amount} at once{' in limits' * name.startswith(LIMITS)}, but {holder} "
        problem += f"allows {limit}, so some of its pods will be refused"
    is_stuck = bool((gang and not gang.runs_short) or passed(singly, quota.hard))
    raised = " and ".join(f"{quota.keys[one]} to {format_quantity(needed[one])}" for one in names)
    can_shrink = all(quota.hard[one] for one in names)
    can_shrink &= not passed(largest(each for _, each in charges), quota.hard)
    ranges = [one.entry for one in ranges_over(workload, snapshot)]
    yield fault(
        workload.entry,
        f"{problem} unless {doubt}" if doubt else problem,
        f"raise {raised} in spec.hard of {holder}{', or shrink the job' * can_shrink}",
        related=[quota.entry, *ranges, *(gang.related if gang else ())],
        severity=error_if(is_stuck and not doubt),
    )
