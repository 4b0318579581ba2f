"""All that is known of one job. Each part is read when a check first asks for it."""

from collections.abc import Iterable
from functools import cached_property

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot, planned_entries
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.events import Event, read_events
from pulumi_batchml.commands.why.kinds import kind_diagnosis
from pulumi_batchml.commands.why.owners import Owners, uid
from pulumi_batchml.commands.why.reader import CONFIG_MAP, NODE, POD, Reader
from pulumi_batchml.commands.why.schedulers import (
    group_of,
    is_placeholder,
    pod_groups,
    scheduler_diagnoses,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of, reference
from pulumi_batchml.core.model import description, labels
from pulumi_batchml.core.model.description import Description
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Budget

PATIENCE_SECONDS = 30
"""How long a controller may take to act. Karpenter gathers pods for up to 10 s."""


class JobState:
    """A job, or the job that a pod or group belongs to."""

    def __init__(self, reader: Reader, asked: Manifest, now: float) -> None:
        self.reader, self.now = reader, now
        self.owners = Owners(reader)
        self.job = [one for one in self.owners.chain(asked) if "spec" in one][-1]
        self.kind = kind_diagnosis(self.job)
        self.is_group = self.job["kind"] == "PodGroup"
        self.namespace: str = asked["metadata"]["namespace"]

    @cached_property
    def all_pods(self) -> list[Manifest]:
        """With placeholders, and those that are ending."""
        own_group = name_of(self.job) if self.is_group else None
        return [
            pod
            for pod in self.reader.all(POD, self.namespace) or ()
            if self.owns(pod) or (own_group and group_of(pod) == own_group)
        ]

    @cached_property
    def pods(self) -> list[Manifest]:
        """Those that do the work."""
        return [p for p in self.all_pods if not (is_placeholder(p) or status.is_deleting(p))]

    @cached_property
    def unplaced(self) -> list[Manifest]:
        """The pods and placeholders that wait for a node."""
        return [
            pod
            for pod in self.all_pods
            if not (status.node_of(pod) or status.is_over(pod) or status.is_deleting(pod))
        ]

    @cached_property
    def groups(self) -> list[Manifest]:
        """Its PodGroups, on a scheduler whose groups show how a gang stands in its queue."""
        kinds = pod_groups(self.described.scheduler if self.described else None)
        if not kinds:
            return []
        named = set(map(group_of, self.all_pods))
        listed = (one for kind in kinds for one in self.reader.all(kind.type, self.namespace) or ())
        return [group for group in listed if name_of(group) in named or self.owns(group)]

    @cached_property
    def namespace_events(self) -> list[Event]:
        return read_events(self.reader, self.namespace) or []

    @cached_property
    def events(self) -> list[Event]:
        """Of the job and all that it has made, the oldest first."""
        made = [*self.all_pods, *self.groups]
        for between in self.kind.made_through:
            made += filter(self.owns, self.reader.all(between, self.namespace) or ())
        return self.events_of([self.job, *(one for obj in made for one in self.owners.chain(obj))])

    def events_of(self, objects: Iterable[Manifest]) -> list[Event]:
        uids = set(map(uid, objects))
        return [event for event in self.namespace_events if event.uid in uids]

    def owns(self, obj: Manifest) -> bool:
        return uid(self.job) in map(uid, self.owners.chain(obj))

    @cached_property
    def description_holder(self) -> Manifest | None:
        return self.reader.find(CONFIG_MAP, description.CONFIG_MAP, self.namespace)

    @cached_property
    def described(self) -> Description | None:
        holder = self.description_holder
        return Description.from_json(dig(holder, "data", description.DATA_KEY)) if holder else None

    @cached_property
    def gang(self) -> Gang | None:
        """None for what is no gang, or cannot be read."""
        return next(
            iter(self._snapshot_with(self.described.objects if self.described else ()).gangs), None
        )

    @cached_property
    def snapshot(self) -> Snapshot:
        """The job among its team's pools and queues: as they are, or else as they were deployed."""
        objects = [
            (self._live(obj) if reference(obj) in self._used else None) or obj
            for obj in (self.described.objects if self.described else ())
        ]
        quotas = self.reader.all(("v1", "ResourceQuota"), self.namespace)
        if quotas is not None:
            objects = [*(obj for obj in objects if obj["kind"] != "ResourceQuota"), *quotas]
        return self._snapshot_with(objects)

    @cached_property
    def budget(self) -> Budget | None:
        """Its queue as the gate knows it. None where no gate runs."""
        return self.snapshot.budget_of(self.snapshot.queue_of(self.gang)) if self.gang else None

    @cached_property
    def last_stop(self) -> Event | None:
        """The last time that the reconciler evicted it, or sent it back to the gate."""
        own = (event for event in reversed(self.events) if event.source == labels.RECONCILER)
        return next((event for event in own if event.reason in ("Evicted", "SentBack")), None)

    @cached_property
    def needed(self) -> int:
        """How many pods must run."""
        if self.gang:
            return max(self.gang.minimum, sum(role.minimum for role in self.gang.roles), 1)
        sizes = (dig(self.job, "spec", key) for key in ("minMember", "replicas"))
        return next(filter(None, sizes), 1)

    @property
    def minimum(self) -> int:
        """How many of those its scheduler waits for. A submitter comes later."""
        return self.gang.minimum if self.gang else self.needed

    @cached_property
    def nodes(self) -> dict[str, Manifest] | None:
        """By name. None if the user may not see them."""
        found = self.reader.all(NODE)
        return None if found is None else {name_of(node): node for node in found}

    @cached_property
    def quiet_for(self) -> float:
        """The seconds since the job was made, got a group or a pod, was evicted or got further."""
        times = [status.created(obj) for obj in (self.job, *self.groups, *self.all_pods)]
        for pod in self.all_pods:
            conditions = dig(pod, "status", "conditions") or ()
            times += [status.seconds(one.get("lastTransitionTime")) for one in conditions]
        return self.now - max(*times, self.last_stop.last if self.last_stop else 0)

    @property
    def is_settled(self) -> bool:
        """Whether the controllers have had the time to act."""
        return self.quiet_for > PATIENCE_SECONDS

    def quote(self, event: Event) -> str:
        return event.quoted(self.now)

    @cached_property
    def _used(self) -> set[str]:
        """The job's queue and pools. A team may have many others."""
        specs = [{"spec": role.pod_spec} for role in self.gang.roles] if self.gang else []
        queues = [dig(group, "spec", "queue") for group in self.groups]
        return {
            *(f"NodePool/{status.pool_of(pod)}" for pod in (*specs, *self.all_pods)),
            *(f"Queue/{name}" for name in (*queues, self.gang and self.gang.queue)),
            *(name for one in scheduler_diagnoses() for name in one.queue_objects),
        }

    def _live(self, obj: Manifest) -> Manifest | None:
        of = (obj["apiVersion"], obj["kind"])
        return self.reader.find(of, name_of(obj), dig(obj, "metadata", "namespace"))

    def _snapshot_with(self, platform: Iterable[Manifest]) -> Snapshot:
        own = [*self.groups, *(self.pods if self.is_group else [self.job])]
        complete = Complete.PLATFORM if self.described else Complete.NOTHING
        return Snapshot([*planned_entries(platform), *map(Entry, own)], complete)
