"""The priority classes that the guard refuses in a team's namespace."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.pod_sources import PodSource, Template
from pulumi_batchml.check.analysis.snapshot import PRIORITY_CLASS, Snapshot
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.priority import CLUSTER_CRITICAL, HIGHEST_OF_USERS, NODE_CRITICAL
from pulumi_batchml.core.model import labels

SYSTEM_CLASSES = (CLUSTER_CRITICAL, NODE_CRITICAL)


def refused_classes(source: PodSource, snapshot: Snapshot) -> Iterator[tuple[str, Template | None]]:
    """Each once, with the first template that names it. None: the job's own field does."""
    named: dict[str, Template | None] = {}
    for template in source.templates:
        if name := dig(template.value, "spec", "priorityClassName"):
            named.setdefault(str(name), template)
    if source.gang and source.gang.priority_class:
        named.setdefault(str(source.gang.priority_class), None)
    for name, holder in named.items():
        scheduler = holder and dig(holder.value, "spec", "schedulerName")
        is_gang = bool(source.gang or (scheduler and snapshot.around.meant_by(scheduler)))
        if _outranks(name, is_gang, snapshot):
            yield name, holder


def _outranks(name: str, is_gang: bool, snapshot: Snapshot) -> bool:
    """Of the classes that are not among the objects, only Kubernetes' own. No gang preempts."""
    found = snapshot.inventory.find(PRIORITY_CLASS, name)
    if found and (labels.FOR_TEAMS in found.labels or found.at("globalDefault")):
        return False
    if found is None or name in SYSTEM_CLASSES:
        return name in SYSTEM_CLASSES
    if not (value := found.at("value")) or not isinstance(value, int | float) or value <= 0:
        return False
    preempts = not is_gang and found.at("preemptionPolicy") != "Never"
    return preempts or value > snapshot.once(_highest)


def _highest(snapshot: Snapshot) -> float:
    """Of the platform's classes, or the most that it could be."""
    classes = snapshot.inventory.of(PRIORITY_CLASS)
    values = [one.at("value") for one in classes if labels.FOR_TEAMS in one.labels]
    known = [value for value in values if isinstance(value, int | float)]
    return max([0, *known]) if snapshot.complete and known == values else HIGHEST_OF_USERS
