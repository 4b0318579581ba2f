"""Every object that makes pods, gang or not, with what its pods are made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.jobs.kind import PodPart
from pulumi_batchml.core.jobs.kinds import exact_kind
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import KeyPath, api_group
from pulumi_batchml.core.kube.pod_security import TEMPLATE_PATHS
from pulumi_batchml.core.model.gang import Gang

NAMESPACE = ("", "Namespace")
USUAL_NAMESPACE = "default"
"""Where a job that names none goes, unless it is applied in another."""


def elsewhere(barrier: str | None) -> str:
    """The doubt where only one of a job and a barrier names its namespace."""
    if barrier is None:
        return "that is for another namespace"
    return f"it is applied in another namespace than {barrier}"


@dataclass(frozen=True)
class Template:
    """A pod's, as its operator would complete it."""

    value: Any
    holder: Entry
    path: KeyPath


@dataclass(frozen=True)
class PodSource:
    """A job or a workload. `namespace` is None if that is not among the objects."""

    entry: Entry
    namespace: Entry | None
    templates: Sequence[Template]
    gang: Gang | None = None

    @property
    def parts(self) -> Iterator[tuple[Entry, PodPart]]:
        """With the object that holds each. Those that its kind knows the exact place of lead."""
        if kind := exact_kind(self.entry.value):
            yield from ((self.entry, part) for part in kind.pod_parts(self.entry.value))
        yield from ((one.holder, PodPart(one.path, (), one.value)) for one in self.templates)


def pod_sources(snapshot: Snapshot) -> Iterator[PodSource]:
    inventory = snapshot.inventory

    def source(entry: Entry, templates: list[Template], gang: Gang | None = None) -> PodSource:
        namespace = inventory.find(NAMESPACE, entry.namespace) if entry.namespace else None
        return PodSource(entry, namespace, templates, gang)

    for gang in snapshot.gangs:
        templates = (Template(r.template, r.entry or gang.entry, r.path) for r in gang.roles)
        own = [one for one in templates if one.holder.kind not in TEMPLATE_PATHS]
        if gang.entry.kind not in TEMPLATE_PATHS:
            yield source(gang.entry, own, gang)
    for kind, path in TEMPLATE_PATHS.items():
        for entry in inventory.of(kind):
            if is_to_be_judged(entry, inventory):
                yield source(entry, [Template(entry.at(*path), entry, path)])


def is_admitted(entry: Entry) -> bool:
    """Whether it is a pod that was saved from a cluster."""
    return entry.kind[1] == "Pod" and "status" in entry.value


def is_to_be_judged(entry: Entry, inventory: Inventory) -> bool:
    """An owner speaks for its own."""
    if entry in inventory.unreadable or is_admitted(entry):
        return False
    owners = entry.at("metadata", "ownerReferences")
    return not isinstance(owners, list) or not any(
        inventory.find(
            (api_group(one), str(one.get("kind"))), str(one.get("name")), entry.namespace
        )
        for one in owners
        if isinstance(one, dict)
    )
