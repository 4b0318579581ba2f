"""Whether a job gets flavors from its ClusterQueue, and nodes from those flavors."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from pulumi_batchml.cheap import changed
from pulumi_batchml.check.analysis.fit import RoleFit
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.fit import MATCHES_POOL
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.core.kube.placement import unmet_requirement
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import describe, exceeded, times, total
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kueue.assignment import Assignment, Need
from pulumi_batchml.integrations.kueue.jobs import Job, on_flavors, with_placement
from pulumi_batchml.integrations.kueue.queue_rules import job_fault, queued_jobs, severity_for
from pulumi_batchml.integrations.kueue.queues import Flavor
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE

_ALLOWS, _FITS, _MATCHES = (
    "kueue-flavor-allows-pod",
    "kueue-gang-fits-quota",
    "kueue-flavor-matches-pool",
)
_NODE_GROUP = "eks.amazonaws.com/nodegroup"
_ANY_TAINT = {"operator": "Exists"}


@rule("kueue-resource-uncovered", ERROR, queued_jobs, KUEUE_RELEASE, decides_fit=True)
def resource_uncovered(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue admits no job that requests a resource for which its ClusterQueue has no quota, even by
    a LimitRange's default. A warning without Kueue's config, which can exempt resources.

    Fix: add the resource to coveredResources, or to the config's resources.excludeResourcePrefixes.
    """
    config, queue = job.kueue.config, job.queue
    if queue is None or (config and config.ignores_uncovered):
        return
    asked = total(times(pods.size, pods.count) for pods in job.pod_sets)
    if not (names := [name for name, n in asked.items() if n and not queue.group_of(name)]):
        return
    ranges = [one.entry for one in job.ranges if one.default_requests.keys() & names]
    source = f" (which LimitRange {ranges[0].name} adds)" if ranges and len(names) == 1 else ""
    is_certain = job.kueue.knows_config
    quotas = " and ".join(f"{format_quantity(asked[name])} of {name}" for name in names)
    yield job_fault(
        job,
        f"requests {', '.join(names)}{source}, for which ClusterQueue {queue.entry.name} has no "
        "quota, so it is never admitted" + " unless Kueue's config exempts that" * (not is_certain),
        f"add {', '.join(names)} to coveredResources of ClusterQueue {queue.entry.name}, and give "
        f"that group's flavors a nominalQuota of at least {quotas}",
        related=ranges,
        severity=error_if(is_certain),
    )


@rule(_ALLOWS, ERROR, queued_jobs, KUEUE_RELEASE, explains=(MATCHES_POOL,), decides_fit=True)
def flavor_allows_pod(job: Job, _: Snapshot) -> Iterator[Fault]:
    """A pod gets a flavor only if it tolerates the flavor's nodeTaints, accepts its nodeLabels, and
    agrees with it about topology. Each resource group that the pod draws on needs such a flavor.

    Fix: tolerate the taint, or correct the selector.
    """
    needs = job.assignment.needs if job.assignment else ()
    if need := next((need for need in needs if not need.allowed), None):
        role, (first, *others) = need.pods.role, need.mismatches.values()
        rest = f", nor does another flavor for {', '.join(need.amounts)} suit it" * bool(others)
        yield job_fault(
            job,
            f"{role.name} {first.problem}{rest}, so Kueue never admits the job",
            f"in {role.name}, {first.fix}",
            role.path if role.entry in (None, job.entry) else (),
            [flavor.entry for flavor in need.flavors],
        )


@rule(_FITS, ERROR, queued_jobs, KUEUE_RELEASE, unless=(_ALLOWS,), decides_fit=True)
def gang_fits_quota(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue admits all of a job's pods at once, and takes each role's resources from one flavor.
    That must have them in its nominalQuota, or be able to borrow them in the cohort. A warning if
    queues that are not in the input could lend the rest.

    Fix: raise the nominalQuota, or shrink the job.
    """
    assignment = job.assignment
    if assignment is None or assignment.fits or not all(n.allowed for n in assignment.needs):
        return
    queue, need = assignment.queue, assignment.needs[len(assignment.choices)]
    flavor, wanted, short = min(
        (_shortage(assignment, need, flavor) for flavor in need.allowed), key=lambda s: len(s[2])
    )
    name, main = flavor.entry.name, short[0]
    most = int(queue.most((name, main)))
    has = f"can get {describe(main, most)} with all that it may borrow"
    problem = (
        f"needs {describe(main, wanted[main])} at once, but flavor {name} of ClusterQueue "
        f"{queue.entry.name} {has if queue.parent else f'has {describe(main, most)}'}"
    )
    if len(need.flavors) > 1:
        problem += f", and no other flavor will take {need.pods.role.name}"
    if (lender := job.kueue.unread_lender) and assignment.fits_with_strangers:
        raise UndecidedError(Unknown(f"what {lender.reference} lends"))
    is_certain = job.kueue.is_complete or not assignment.fits_with_strangers
    problem += ", so it is never admitted" + " unless its cohort has more queues" * (not is_certain)
    raised = " and ".join(f"{one} to {format_quantity(wanted[one])}" for one in short)
    root = queue.ancestors[-1] if queue.parent else queue
    yield job_fault(
        job,
        problem,
        f"in flavor {name} of ClusterQueue {queue.entry.name} raise the nominalQuota of {raised}, "
        "or shrink the job",
        related=[queue.entry, *(one.entry for one in (root, *root.below()) if not is_certain)],
        severity=error_if(is_certain and not (job.is_queued_by_pods and job.gang.has_choice)),
    )


def _shortage(
    assignment: Assignment, need: Need, flavor: Flavor
) -> tuple[Flavor, dict[str, int], list[str]]:
    """What the job would take of it, were it to hold each role that is still without a flavor."""
    sharing = (
        other
        for other in assignment.needs
        if flavor in other.allowed and assignment.choices.get(other, flavor) is flavor
    )
    wanted = total(other.amounts for other in sharing)
    room = {name: int(assignment.queue.most((flavor.entry.name, name))) for name in wanted}
    return flavor, wanted, exceeded(wanted, room)


@rule(
    _MATCHES,
    ERROR,
    queued_jobs,
    KUEUE_RELEASE,
    KARPENTER,
    unless=(_ALLOWS,),
    explains=(MATCHES_POOL,),
    decides_fit=True,
)
def flavor_matches_pool(job: Job, snapshot: Snapshot) -> Iterator[Fault]:
    """Kueue adds a flavor's nodeLabels to the pods' selector without asking whether any node can
    have them. A warning where the cluster may have other nodes, or for a flavor that the job gets
    only while the earlier ones are full.

    Fix: give the flavor the labels of a pool that the job can use.
    """
    if (assignment := job.assignment) is None or not snapshot.pools:
        return
    for role in job.gang.active_roles:
        own = job.flavors_of(role)
        for one, other in combinations(own, 2):
            if key := next((k for k, v in one.labels.items() if other.labels.get(k, v) != v), None):
                yield job_fault(
                    job,
                    f"{role.name} gets the flavors {one.entry.name} and {other.entry.name}, which "
                    f"disagree about {key}, so its pods get either value by chance",
                    f"remove {key} from spec.nodeLabels of ResourceFlavor {one.entry.name}",
                    related=[one.entry, other.entry],
                    severity=WARNING,
                )
                return
        if found := _without_pool(job, role, own, snapshot):
            yield found
            return
        for index, need in enumerate(n for n in assignment.needs if n.pods.role is role):
            for later in need.allowed:
                if later is not own[index] and assignment.holds(later, need.amounts):
                    flavors = [later, *own[:index], *own[index + 1 :]]
                    if found := _without_pool(job, role, flavors, snapshot, is_first_choice=False):
                        yield found


def fit_of(job: Job, role: Role, snapshot: Snapshot) -> RoleFit:
    return snapshot.with_gangs(changed(job.gang, roles=(role,))).fits[0].roles[0]


def _without_pool(
    job: Job,
    role: Role,
    flavors: Sequence[Flavor],
    snapshot: Snapshot,
    is_first_choice: bool = True,
) -> Fault | None:
    """Only where the labels are to blame. Taints and sizes have rules of their own."""
    labels = {key: value for flavor in flavors for key, value in flavor.labels.items()}
    if not labels or _NODE_GROUP in labels:
        return None
    placed = fit_of(job, with_placement(role, labels, [_ANY_TAINT]), snapshot)
    if placed.placement.machines or placed.gap:
        return None
    free = fit_of(job, with_placement(role, {}, [_ANY_TAINT]), snapshot)
    if not (pools := list(free.machines or free.placement.machines)):
        return None
    is_confined = placed.placement.is_confined or free.placement.is_confined
    is_certain = is_confined or Complete.PLATFORM in snapshot.complete
    if not (is_certain or is_first_choice):
        return None
    pool = pools[0]
    _, machine = next(pool.index.each((free.machines or free.placement.machines)[pool]))
    unmet = [
        key
        for key, value in labels.items()
        if unmet_requirement({"nodeSelector": {key: value}}, machine.labels)
    ] or list(labels)
    flavor = next(one for one in flavors if unmet[0] in one.labels)
    pairs = ", ".join(f"{key}={labels[key]}" for key in unmet if key in flavor.labels)
    when = "" if is_first_choice else " once the earlier flavors are full"
    but = "" if is_certain else " unless the cluster has other nodes"
    return fault(
        flavor.entry,
        f"sends pods to nodes with {pairs}, which no pool that they can use has, so a job that "
        f"gets it{when} stays Pending{but}",
        f"remove {pairs} from spec.nodeLabels, or set the labels of pool {pool.name} there instead",
        ("spec", "nodeLabels"),
        [job.entry, pool.entry, *job.related],
        severity_for(job, error_if(is_certain and is_first_choice)),
    )


@rule(
    "kueue-topology-from-zero",
    WARNING,
    queued_jobs,
    KUEUE_RELEASE,
    KARPENTER,
    unless=(_ALLOWS, _FITS, _MATCHES),
    decides_fit=True,
)
def topology_from_zero(job: Job, snapshot: Snapshot) -> Iterator[Fault]:
    """A flavor with a topologyName admits a job only onto nodes that exist, and Karpenter launches
    none for a job that is not admitted. On other nodes the job is undecided.

    Fix: remove topologyName, or keep the nodes running.
    """
    for role in job.gang.active_roles:
        flavors = job.flavors_of(role)
        if (flavor := next((one for one in flavors if one.topology), None)) is None:
            continue
        pools = fit_of(job, on_flavors(role, flavors), snapshot).landing_pools
        if not pools or any(pool.is_static for pool in pools):
            problem = f"is admitted only if the running nodes of flavor {flavor.entry.name} hold it"
            yield job_fault(job, problem, "check that by hand", (), [flavor.entry], UNDECIDED)
            return
        yield fault(
            flavor.entry,
            f"admits jobs only onto nodes that exist, and pool {pools[0].name} launches none for "
            "a job that is not admitted",
            "remove spec.topologyName, and the topology annotations of the jobs' pods",
            ("spec", "topologyName"),
            [job.entry, pools[0].entry, *job.related],
        )
