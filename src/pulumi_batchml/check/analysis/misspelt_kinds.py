"""No cluster serves a misspelt kind, so passing over one would hide the object's first fault."""

import functools

from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS
from pulumi_batchml.core.jobs.checked_kinds import Timer
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.kinds import NEAR_MISS
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Inventory, Kind
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.schedulers.setups import setup_classes
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations import registry

# Without one of these, a job would seem to have more room than it has.
_LIMIT_JOBS = (("", "LimitRange"), ("", "ResourceQuota"), ("apps", "DaemonSet"))


def set_aside_misspelt(inventory: Inventory) -> None:
    for entry in inventory.entries:
        if problem := _near_miss(entry.kind, "apiVersion" in entry.value):
            inventory.unreadable[entry] = FieldError(*problem)


def is_misspelt(kind: Kind) -> bool:
    return _near_miss(kind, True) is not None


@functools.lru_cache(maxsize=1024)
def _near_miss(kind: Kind, has_version: bool) -> tuple[KeyPath, str] | None:
    known = (
        *GANG_KINDS,
        *POOL_KINDS,
        *NODE_CLASS_KINDS,
        *_LIMIT_JOBS,
        *(queue for setup in setup_classes() for queue in setup.queue_kinds),
        *(group for family in families() for group in family.group_kinds),
    )
    # Real kinds whose names are close to those.
    others = (
        ("scheduling.k8s.io", "PodGroup"),
        *(t.kind for t in registry.provided("read", Timer)),
    )
    for group, name in () if kind in known or kind in others else known:
        if not has_version and kind[1] == name:
            return ("apiVersion",), "is missing; add it"
        if group and kind == ("", name):
            return ("apiVersion",), f"has no group; write {group}/ and the version"
        if kind[0] == group and nearest(kind[1], [name], NEAR_MISS):
            return ("kind",), f"there is no {kind[1]}; did you mean {name}?"
        if kind[1] == name and nearest(kind[0], [group], NEAR_MISS):
            return ("apiVersion",), f"there is no group {kind[0]}; did you mean {group}?"
    return None
