"""The jobs that Kueue has a say in: their queues, and their pods once they are admitted."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from pulumi_batchml.cheap import changed
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown, attempt, is_unknown
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.batch.read import job_gang, loose_gang
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.assignment import Assignment
from pulumi_batchml.integrations.kueue.exceptions import (
    BATCH_JOB,
    POD,
    count_of,
    counted_pod,
    in_order,
    integration_of,
    is_guest,
)
from pulumi_batchml.integrations.kueue.pod_sets import (
    PodSet,
    size_of,
)
from pulumi_batchml.integrations.kueue.queues import ClusterQueue, Flavor, Kueue, is_stopped

_JOB, _CRON_JOB = ("batch", "Job"), ("batch", "CronJob")
_OF_ITS_JOBS = ("spec", "jobTemplate", "metadata")
_PLAIN_KINDS = (("", "Pod"), ("apps", "Deployment"), ("apps", "StatefulSet"))
_UNSEEN = Unknown("what the flavors of its Kueue queue tolerate")


class Job:
    """One as it is written. Each step is worked out when it is asked for."""

    def __init__(self, gang: Gang, kueue: Kueue, snapshot: Snapshot) -> None:
        self.gang, self.entry, self.kueue = gang, gang.entry, kueue
        self.ranges = snapshot.limit_ranges.get(gang.namespace, ())

    @cached_property
    def metadata(self) -> Manifest:
        """For a CronJob, that of its Jobs."""
        timer = self._timer
        return (timer.at(*_OF_ITS_JOBS) if timer else self.entry.at("metadata")) or {}

    @cached_property
    def _timer(self) -> Entry | None:
        if not self.entry.reference.startswith("CronJob/"):
            return None
        return self.kueue.inventory.find(_CRON_JOB, self.entry.name, self.entry.namespace)

    @property
    def misplaced_queue(self) -> tuple[KeyPath, KeyPath] | None:
        """Where it names a queue and Kueue does not look, and where that belongs."""
        if self.label(keys.KUEUE_QUEUE) or self.pod_label(keys.KUEUE_QUEUE):
            return None
        holder = self._timer or self.entry
        own = _OF_ITS_JOBS if self._timer else ("metadata",)
        places = (("metadata", "labels"), ("metadata", "annotations"), (*own, "annotations"))
        found = next((path for path in places if _has_label(holder.at(*path))), None)
        return (found, (*own, "labels")) if found else None

    def label(self, key: str) -> str:
        return label_text(dig(self.metadata, "labels", key))

    def pod_label(self, key: str) -> str:
        labels = (label_text(role.labels.get(key)) for role in self.gang.roles)
        return next(filter(None, labels), "")

    @cached_property
    def integration(self) -> str | None:
        """The name of Kueue's own for its kind."""
        return integration_of(self.entry)

    @cached_property
    def is_in_managed_namespace(self) -> bool | None:
        config = self.kueue.config
        return self.kueue.selects(config.namespaces, self.gang.namespace) if config else None

    @cached_property
    def default_queue(self) -> Entry | None:
        """One that is stopped takes no jobs in, so those without a label run unchecked."""
        found = self.kueue.local_queue(keys.DEFAULT_QUEUE, self.gang.namespace)
        is_open = found and found.namespace == self.gang.namespace and not is_stopped(found)
        return found if is_open else None

    @property
    def takes_unlabelled(self) -> bool:
        config = self.kueue.config
        return bool(self.default_queue or (config and config.manages_unlabelled))

    @property
    def may_be_managed(self) -> bool:
        is_absent = self.kueue.is_complete and not self.kueue.is_seen
        return not is_absent and self.is_in_managed_namespace is not False

    @cached_property
    def is_queued_whole(self) -> bool:
        if not (self.may_be_managed and (self.label(keys.KUEUE_QUEUE) or self.takes_unlabelled)):
            return False
        if config := self.kueue.config:
            return self.integration in config.frameworks or config.has_external(self.entry)
        return self.integration is not None

    @cached_property
    def is_queued_by_pods(self) -> bool:
        if self.is_queued_whole or not self.may_be_managed:
            return False
        is_labelled, config = bool(self.pod_label(keys.KUEUE_QUEUE)), self.kueue.config
        if config is None:
            return is_labelled
        return POD in config.frameworks and (is_labelled or self.takes_unlabelled)

    @property
    def is_queued(self) -> bool:
        return not is_guest(self.entry) and (self.is_queued_whole or self.is_queued_by_pods)

    @property
    def is_surely_queued(self) -> bool:
        """A label on the job says that its author's Kueue manages it."""
        if self.is_queued_whole and self.label(keys.KUEUE_QUEUE):
            return True
        if self.kueue.config:
            return bool(self.is_in_managed_namespace)
        return self.is_queued_whole and self.integration == BATCH_JOB

    @cached_property
    def queue_name(self) -> str | None:
        read = self.label if self.is_queued_whole else self.pod_label
        return read(keys.KUEUE_QUEUE) or (keys.DEFAULT_QUEUE if self.default_queue else None)

    @cached_property
    def local_queue(self) -> Entry | None:
        if not (self.is_queued and self.queue_name):
            return None
        return self.kueue.local_queue(self.queue_name, self.gang.namespace)

    @cached_property
    def queue(self) -> ClusterQueue | None:
        return self.kueue.cluster_queue(self.local_queue) if self.local_queue else None

    @property
    def related(self) -> list[Entry | None]:
        """What leads it to its ClusterQueue, as far as that can be read."""
        found = [self.kueue.config.entry if self.kueue.config else None]
        with suppress(UndecidedError):
            found.insert(0, self.local_queue)
            found.insert(0, self.queue.entry if self.queue else None)
        return found

    @cached_property
    def pod_sets(self) -> list[PodSet]:
        config, found = self.kueue.config, []
        is_whole = self.is_queued_whole and self.integration != "deployment"
        for role in in_order(self.gang):
            pod = counted_pod(self.entry, role) if is_whole else role.pod
            size = size_of(pod, self.ranges, self.kueue.inventory)
            count = count_of(self.entry, role) if is_whole else role.minimum
            found.append(PodSet(role, count, config.charged(size) if config else size))
        return found

    @cached_property
    def assignment(self) -> Assignment | None:
        """None if its queue, or one of that queue's flavors, is not there."""
        queue, kueue = self.queue, self.kueue
        if queue is None or queue.has_cycle or not all(map(kueue.flavor, queue.flavors)):
            return None
        whole = Assignment(self.pod_sets, queue, kueue)
        fewest = str(dig(self.metadata, "annotations", keys.MIN_PARALLELISM))
        if self.integration != BATCH_JOB or not fewest.isdecimal() or whole.fits:
            return whole
        (pods,) = self.pod_sets
        counts = range(pods.count, min(int(fewest), pods.count) - 1, -1)

        def partial(count: int) -> Assignment:
            return Assignment([changed(pods, count=count)], queue, kueue)

        most = bisect_left(counts, True, key=lambda count: partial(count).fits)
        return partial(counts[min(most, len(counts) - 1)])

    def flavors_of(self, role: Role) -> list[Flavor]:
        """Where the quota is too small, those that it would get with more."""
        if (assignment := self.assignment) is None:
            return []
        own = (need for need in assignment.needs if need.pods.role is role)
        return [assignment.choices.get(need) or (need.allowed or need.flavors)[0] for need in own]

    def admitted(self, fit: GangFit) -> Gang:
        gang = self.gang
        if attempt(lambda: self.is_queued) is False:
            return gang
        if is_unknown(found := attempt(self._on_its_flavors)) or found is None:
            # A flavor that is out of sight may tolerate the taints that stop a role.
            stopped = [f.role for f in fit.roles if f.placement.selected and not f.placement.pools]
            roles = (
                with_placement(role, {}, [_UNSEEN]) if any(role is r for r in stopped) else role
                for role in gang.roles
            )
            return changed(gang, roles=tuple(roles))
        return found

    def _on_its_flavors(self) -> Gang | None:
        gang, assignment = self.gang, self.assignment
        if assignment is None:
            return None
        flavors = [self.flavors_of(role) for role in gang.roles]
        roles = list(map(on_flavors, gang.roles, flavors))
        if self.integration == BATCH_JOB and assignment.pod_sets is not self.pod_sets:
            count = assignment.pod_sets[0].count
            roles = [changed(roles[0], replicas=count, minimum=min(count, roles[0].minimum))]
            gang = changed(gang, minimum=min(count, gang.minimum))
        used = (one.entry for own in flavors for one in own if one.labels or one.tolerations)
        return changed(gang, roles=tuple(roles), related=(*gang.related, *dict.fromkeys(used)))


def on_flavors(role: Role, flavors: Sequence[Flavor]) -> Role:
    labels = {key: value for one in flavors for key, value in one.labels.items()}
    return with_placement(role, labels, [t for one in flavors for t in one.tolerations])


def with_placement(role: Role, labels: Manifest, tolerations: Sequence[object]) -> Role:
    pod = dict(role.pod_spec)
    if labels:
        pod["nodeSelector"] = labels | (pod.get("nodeSelector") or {})
    if tolerations:
        pod["tolerations"] = [*(pod.get("tolerations") or ()), *tolerations]
    return changed(role, template={**role.template, "spec": pod})


def admit(snapshot: Snapshot) -> list[Gang] | None:
    kueue = Kueue(snapshot)
    gangs, is_touched = list(snapshot.gangs), False
    for index, fit in enumerate(snapshot.fits):
        if job := _job_of(fit.gang, kueue, snapshot):
            is_touched, gang = True, fit.gang
            with suppress(Exception):  # The rules meet it again, and report it.
                gang = job.admitted(fit)
            gangs[index] = changed(gang, queueing=job)
    return gangs if is_touched else None


def kueue_of(snapshot: Snapshot) -> Kueue:
    return next((job.kueue for job in _of_gangs(snapshot)), None) or Kueue(snapshot)


def jobs(snapshot: Snapshot) -> list[Job]:
    """The gangs, and the Jobs, pods and replica sets that are no gang to any scheduler."""
    kueue = snapshot.once(kueue_of)
    plain = (_job_of(gang, kueue, snapshot) for gang in _joined(_plain_workloads(snapshot, kueue)))
    return [*_of_gangs(snapshot), *filter(None, plain)]


def _of_gangs(snapshot: Snapshot) -> Iterator[Job]:
    return (gang.queueing for gang in snapshot.gangs if isinstance(gang.queueing, Job))


def _job_of(gang: Gang, kueue: Kueue, snapshot: Snapshot) -> Job | None:
    """None for one that Kueue has nothing to do with."""
    is_timed = gang.entry.reference.startswith("CronJob/")
    if not (kueue.is_seen or is_timed or _is_labelled(gang.entry, gang.roles)):
        return None
    job = Job(gang, kueue, snapshot)
    concerns = attempt(
        lambda: bool(
            job.label(keys.KUEUE_QUEUE)
            or job.pod_label(keys.KUEUE_QUEUE)
            or job.is_queued
            or job.misplaced_queue
        )
    )
    return job if concerns is True or (concerns is not False and _may_concern(job)) else None


def _may_concern(job: Job) -> bool:
    return job.kueue.is_seen or _is_labelled(job.entry, job.gang.roles)


def _is_labelled(entry: Entry, roles: Iterable[Role] = ()) -> bool:
    is_own = _has_label(entry.labels) or _has_label(entry.annotations)
    return is_own or any(_has_label(role.labels) for role in roles)


def _has_label(labels: object) -> bool:
    return isinstance(labels, dict) and keys.KUEUE_QUEUE in labels


def _plain_workloads(snapshot: Snapshot, kueue: Kueue) -> Iterator[Gang]:
    inventory = snapshot.inventory
    found = [
        entry
        for entry in inventory.of(*_PLAIN_KINDS)
        if _is_labelled(entry) or _has_label(entry.at("spec", "template", "metadata", "labels"))
    ]
    found += inventory.of(_JOB) if kueue.is_seen else ()  # A default queue takes any Job.
    read = {e for gang in snapshot.gangs for e in (gang.entry, *gang.related)} if found else ()
    for entry in found:
        is_passed_over = entry in read or entry in inventory.unreadable
        if not (is_passed_over or entry.at("metadata", "ownerReferences") is not None):
            with suppress(InputError, UndecidedError):  # Such as a patch.
                yield (job_gang if entry.kind == _JOB else loose_gang)(entry, snapshot.around)


def _joined(gangs: Iterable[Gang]) -> Iterator[Gang]:
    """The pods of a pod group are one job, in which those of one spec are one role."""
    groups: dict[tuple[str | None, str], list[Gang]] = {}
    for gang in gangs:
        name = gang.entry.labels.get(keys.POD_GROUP_LABEL) if gang.kind == "Pod" else None
        if isinstance(name, str):
            groups.setdefault((gang.namespace, name), []).append(gang)
        else:
            yield gang
    for first, *others in groups.values():
        alike: dict[str, list[Role]] = {}
        for (role,) in (member.roles for member in (first, *others)):
            placed = [role.pod_spec.get(k) for k in ("nodeSelector", "affinity", "tolerations")]
            alike.setdefault(repr((role.requests, placed)), []).append(role)
        roles = tuple(
            changed(own[0], replicas=len(own), minimum=len(own)) for own in alike.values()
        )
        yield changed(first, roles=roles, related=tuple(other.entry for other in others))
