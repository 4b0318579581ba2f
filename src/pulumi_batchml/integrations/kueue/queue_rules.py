"""Whether a job reaches a Kueue queue that is open to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.pod_sources import NAMESPACE
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import (
    ERROR,
    UNDECIDED,
    WARNING,
    Fault,
    Severity,
    error_if,
    fault,
)
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import severity_of_absence
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import KeyPath, spell
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.config import NAMESPACE_NAME
from pulumi_batchml.integrations.kueue.exceptions import POD, managed_instead
from pulumi_batchml.integrations.kueue.jobs import Job, jobs, kueue_of
from pulumi_batchml.integrations.kueue.queues import ClusterQueue, is_stopped, parent_key
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE

_LABELS = ("metadata", "labels")


@dataclass(frozen=True)
class Route:
    """From a job, or else from a queue, which is judged even if no job uses it."""

    entry: Entry
    job: Job | None = None
    queue: ClusterQueue | None = None


def queued_jobs(snapshot: Snapshot) -> list[Job]:
    """Also those of which that is not known."""
    return [job for job in snapshot.once(jobs) if attempt(lambda j: j.is_queued, job) is not False]


def _routes(snapshot: Snapshot) -> list[Route]:
    kueue = snapshot.once(kueue_of)
    routes = [Route(job.entry, job) for job in snapshot.once(queued_jobs)]
    if kueue.rivals:
        return routes
    return [
        *routes,
        *map(Route, kueue.local_queues),
        *(Route(entry, queue=queue) for entry, queue in kueue.cluster_queues.items()),
    ]


def severity_for(job: Job | None, severity: Severity = ERROR) -> Severity:
    """No error is certain for a job that Kueue may leave alone."""
    return WARNING if severity is ERROR and job and not job.is_surely_queued else severity


def job_fault(
    job: Job,
    problem: str,
    fix: str,
    path: KeyPath = (),
    related: Iterable[Entry | None] = (),
    severity: Severity = ERROR,
) -> Fault:
    others = (*related, *job.related, *job.gang.related)
    return fault(job.entry, problem, fix, path, others, severity_for(job, severity))


@rule("kueue-kind-unmanaged", ERROR, jobs, KUEUE_RELEASE, decides_fit=True)
def kind_unmanaged(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue ignores its label on a kind that it has no integration for, or has that off, and in a
    namespace that it does not manage. Nor does it read an annotation, or a CronJob's own labels.
    The job then runs beyond the quota, or if it is written suspended, never.

    Fix: add the kind to integrations.frameworks, or use a kind that Kueue manages.
    """
    is_on_job = bool(job.label(keys.KUEUE_QUEUE))
    if job.is_queued_whole or job.is_queued_by_pods:
        return
    is_suspended = True in (
        job.entry.at("spec", "suspend"),
        job.entry.at("spec", "runPolicy", "suspend"),
    )
    effect = "stays suspended" if is_suspended else "runs without regard to the quota"
    if misplaced := job.misplaced_queue:
        wrong, right = map(spell, misplaced)
        problem = f"names a Kueue queue in {wrong}, where Kueue does not look, so it {effect}"
        fix = f"move {keys.KUEUE_QUEUE} from {wrong} to {right}"
        yield fault(job.entry, problem, fix, misplaced[0], severity=WARNING)
        return
    config, kind = job.kueue.config, f"{job.entry.at('apiVersion')} {job.entry.kind[1]}"
    where = f"Kueue's config in {config.entry.reference}" if config else "Kueue's config"
    if job.is_in_managed_namespace is False:
        why = f"does not manage namespace {job.gang.namespace}"
        fix = f"make managedJobsNamespaceSelector of {where} select that namespace"
    elif not job.may_be_managed:
        why, fix = "is not in the cluster", "install Kueue and its queues"
    elif is_on_job and job.integration is None:
        why = f"has no integration for {kind}"
        fix = managed_instead(job.entry)
    else:
        name = job.integration if is_on_job else POD
        why, fix = (
            f"has its integration {name} off",
            f"add {name} to integrations.frameworks of {where}",
        )
    yield fault(
        job.entry,
        f"names a Kueue queue, but Kueue {why}, so it {effect}",
        f"{fix}, or remove the label {keys.KUEUE_QUEUE}{' and suspend' * is_suspended}",
        _LABELS if is_on_job else (),
        [config.entry] if config else (),
        error_if(is_suspended and job.kueue.knows_config),
    )


@rule("kueue-queue-exists", ERROR, _routes, KUEUE_RELEASE, decides_fit=True)
def queue_exists(route: Route, snapshot: Snapshot) -> Iterator[Fault]:
    """A job stays suspended until its own namespace has the LocalQueue that it names, and the
    cluster has the ClusterQueue which that names.

    Fix: create the queue, or correct its name.
    """
    kueue, job = snapshot.once(kueue_of), route.job
    if job and job.local_queue is None:
        yield _no_local_queue(job, snapshot)
        return
    local = job.local_queue if job else route.entry
    if local and local.kind == keys.LOCAL_QUEUE and kueue.cluster_queue(local) is None:
        path = ("spec", "clusterQueue")
        yield from _absent(route, local, path, keys.CLUSTER_QUEUE, local.at(*path), snapshot)


def _no_local_queue(job: Job, snapshot: Snapshot) -> Fault:
    namespace, name = job.gang.namespace, job.queue_name
    everywhere = snapshot.inventory.of(keys.LOCAL_QUEUE)
    near = [one for one in everywhere if one.shares_namespace(namespace)]
    meant = nearest(name or "", (one.name for one in near)) or next((q.name for q in near), None)
    fix = f"create a LocalQueue {name or keys.DEFAULT_QUEUE} in "
    fix += f"namespace {namespace}" if namespace else "its namespace"
    fix = f"set the label {keys.KUEUE_QUEUE} to {meant}, or {fix}" if meant else fix
    severity = severity_of_absence(snapshot, Complete.REST, bool(everywhere))
    if name is None:
        problem = (
            "names no queue, and Kueue has manageJobsWithoutQueueName, so it is never admitted"
        )
        return job_fault(job, problem, fix, severity=error_if(severity is ERROR))
    if severity is UNDECIDED:
        problem = "may or may not be admitted: its Kueue queue is not in the input"
        fix = "give the check Kueue's LocalQueues, ClusterQueues and ResourceFlavors too"
        return job_fault(job, problem, fix, _LABELS, severity=severity)
    other = next((one for one in everywhere if one.name == name), None)
    where = (
        f"is in namespace {other.namespace}, not {namespace}" if other else "is not in the input"
    )
    problem = f"waits in LocalQueue {name}, which {where}, so Kueue never admits it"
    return job_fault(job, problem, fix, _LABELS, [other], severity)


def _absent(
    route: Route, holder: Entry, path: KeyPath, kind: Kind, name: str, snapshot: Snapshot
) -> Iterator[Fault]:
    """With no job that waits on it, what may well be declared elsewhere is passed over."""
    others = snapshot.inventory.by_name(kind)
    is_expected = bool(others or (route.job and snapshot.pools))
    severity = severity_of_absence(snapshot, Complete.REST, is_expected)
    if severity is UNDECIDED and route.job is None:
        return
    meant = nearest(name, others)
    fix = f"create the {kind[1]} {name}"
    yield fault(
        holder,
        f"names the {kind[1]} {name}, which is not in the input; no job is admitted without it",
        f"change that name to {meant} in {spell(path)}, or {fix}" if meant else fix,
        path,
        [route.entry, route.job.local_queue if route.job else None],
        severity_for(route.job, severity),
    )


@rule("kueue-queue-active", ERROR, _routes, KUEUE_RELEASE, decides_fit=True)
def queue_active(route: Route, snapshot: Snapshot) -> Iterator[Fault]:
    """A ClusterQueue admits nothing while any one of its flavors, topologies or admission checks is
    missing, or its cohorts form a cycle. Nor does a queue with a stopPolicy.

    Fix: create what is missing, or remove the stopPolicy.
    """
    job, kueue = route.job, snapshot.once(kueue_of)
    queue = job.queue if job else route.queue
    used = [job.local_queue, queue.entry if queue else None] if job else []
    for one in filter(None, used):
        if is_stopped(one):
            problem = f"has stopPolicy {one.at('spec', 'stopPolicy')}, so it admits no job"
            related, path = [route.entry, *used], ("spec", "stopPolicy")
            yield fault(one, problem, f"remove {spell(path)}", path, related, severity_for(job))
    if queue is None:
        return
    if queue.has_cycle:
        looped = [one.entry for one in queue.ancestors]
        last = next(filter(None, reversed(looped)))
        path = ("spec", parent_key(last))
        problem = "is its own ancestor, so no queue below it admits a job"
        yield fault(
            last, problem, f"remove {spell(path)}", path, [route.entry, queue.entry, *looped]
        )
    wanted = [
        *((queue.entry, "resourceGroups", keys.FLAVOR, name) for name in queue.flavors),
        *((queue.entry, queue.checks_key, keys.ADMISSION_CHECK, name) for name in queue.checks),
        *(
            (flavor.entry, "topologyName", keys.TOPOLOGY, flavor.topology)
            for flavor in map(kueue.flavor, queue.flavors)
            if flavor and flavor.topology
        ),
    ]
    missing = [one for one in wanted if snapshot.inventory.find(*one[2:]) is None]
    for holder, key, kind, name in missing:
        yield from _absent(route, holder, ("spec", key), kind, name, snapshot)
    if job and queue.checks and not missing:
        problem = f"is admitted only once AdmissionCheck {queue.checks[0]} passes it"
        yield job_fault(job, problem, "check that by hand", severity=UNDECIDED)


@rule("kueue-namespace-allowed", ERROR, queued_jobs, KUEUE_RELEASE, decides_fit=True)
def namespace_allowed(job: Job, snapshot: Snapshot) -> Iterator[Fault]:
    """A ClusterQueue admits jobs only from the namespaces that it selects. With no
    namespaceSelector, that is none.

    Fix: set namespaceSelector to {}, or label the namespace.
    """
    if job.queue is None or job.local_queue is None:
        return
    queue, path = job.queue.entry, ("spec", "namespaceSelector")
    name = job.gang.namespace or job.local_queue.namespace
    fix, severity = f"set {spell(path)} to {{}}, which selects all", severity_for(job)
    if (selector := queue.at(*path)) is None:
        problem = "has no namespaceSelector, which selects no namespace, so it admits no job"
        yield fault(queue, problem, fix, path, [job.entry, job.local_queue], severity)
    elif (is_selected := job.kueue.selects(selector, name)) is None:
        problem = f"may or may not be admitted: ClusterQueue {queue.name} selects namespaces"
        fix = "name its namespace, and give the check that Namespace too"
        yield job_fault(job, problem, fix, severity=UNDECIDED)
    elif not is_selected:
        labels = selector.get("matchLabels") or {}
        if not selector.get("matchExpressions") and NAMESPACE_NAME not in labels:
            pairs = " and ".join(f"{key}={label_text(value)}" for key, value in labels.items())
            fix = f"label Namespace {name} with {pairs}, or {fix}"
        related = [job.entry, job.local_queue, snapshot.inventory.find(NAMESPACE, str(name))]
        problem = f"does not select namespace {name}, so it admits no job from there"
        yield fault(queue, problem, fix, path, related, severity)


@rule("kueue-priority-class-exists", ERROR, queued_jobs, KUEUE_RELEASE, decides_fit=True)
def priority_class_exists(job: Job, snapshot: Snapshot) -> Iterator[Fault]:
    """Kueue makes no Workload for a job whose WorkloadPriorityClass is missing.

    Fix: create the class, or remove the label.
    """
    name, classes = job.label(keys.PRIORITY_LABEL), snapshot.inventory.by_name(keys.PRIORITY_CLASS)
    if name and name not in classes and job.local_queue:
        yield job_fault(
            job,
            f"names the WorkloadPriorityClass {name}, which is not in the input; it is not "
            "admitted without that",
            f"create the WorkloadPriorityClass {name}, or remove the label {keys.PRIORITY_LABEL}",
            _LABELS,
            severity=severity_of_absence(snapshot, Complete.REST, bool(classes)),
        )
