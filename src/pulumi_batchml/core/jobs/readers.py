"""Reading every job among a cluster's objects, whatever its kind."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pulumi_batchml.core.jobs.checked_kinds import Reader, Timer
from pulumi_batchml.core.jobs.kinds import JOB_KINDS, exact_kind
from pulumi_batchml.core.jobs.membership import admitted_gangs
from pulumi_batchml.core.jobs.pod_groups import joined
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.timed import Within
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.shapes import METADATA, check_shape, required
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations import registry

_OTHERS = registry.provided("read", Reader)


def _read_job(entry: Entry, around: Surroundings) -> Gang:
    """In a version that none of them has, as the first kind of that name."""
    named = (kind for kind in JOB_KINDS if (kind.group, kind.kind) == entry.kind)
    return (exact_kind(entry.value) or next(named)).read_among(entry, around)


GANG_KINDS: Mapping[Kind, Callable[[Entry, Surroundings], Gang | None]] = {
    **{(kind.group, kind.kind): _read_job for kind in JOB_KINDS if not kind.is_native},
    **{one.kind: one.read for one in _OTHERS if one.holds == "a gang"},
}
"""The kinds that exist to run gangs. Kubernetes' own are gangs only if they are marked so."""

_READERS = {**GANG_KINDS, **{one.kind: one.read for one in _OTHERS if one.holds == "any pods"}}
_TEMPLATES = {one.kind: one.read for one in _OTHERS if one.holds == "a template"}
_TIMERS = {one.kind: one for one in registry.provided("read", Timer)}
_METADATA = {"name": str, "generateName": str, "namespace": str, **METADATA}


@dataclass(frozen=True)
class Workloads:
    """The gangs of a cluster."""

    gangs: tuple[Gang, ...]
    runtimes: tuple[Gang, ...]
    """The templates that jobs refer to, each as the job that it would make."""
    ordinary: tuple[Entry, ...] = ()
    """The Jobs that are no gangs, and ask for nothing special."""


def read_workloads(around: Surroundings) -> Workloads:
    """What cannot be read is left in the inventory's `unreadable`."""
    inventory = around.inventory
    gangs, runtimes, ordinary = [], [], []
    for entry in inventory.entries:
        with inventory.reading(entry):
            if entry.kind in _TEMPLATES:
                runtimes.append(_TEMPLATES[entry.kind](entry, around))
            elif _is_made_by_another(entry, around):
                continue
            elif gang := read_gang(entry, around):
                gangs += admitted_gangs(gang)
            elif entry.kind[0] == "batch" and (entry.kind in _READERS or entry.kind in _TIMERS):
                ordinary.append(entry)
    whole = tuple(joined(gangs, inventory))
    return Workloads(whole, tuple(filter(None, runtimes)), tuple(ordinary))


def read_ordinary(entry: Entry, around: Surroundings) -> Gang | None:
    """None for what may be only a patch of another."""
    with around.inventory.reading(entry), suppress(InputError):
        gang = _read_job(_timed_job(entry) if entry.kind in _TIMERS else entry, around)
        return None if attempt(_lacks_image, gang) is True else gang
    return None


def _lacks_image(gang: Gang) -> bool:
    return any(one.get("image") is None for one in gang.roles[0].pod_spec["containers"])


def read_gang(entry: Entry, around: Surroundings) -> Gang | None:
    if entry.kind in _TIMERS:
        entry = _timed_job(entry)
    if (reader := _READERS.get(entry.kind)) is None:
        return None
    if entry.kind in GANG_KINDS and not required(entry.value, ("metadata",), _METADATA).get(
        "generateName"
    ):
        required(entry.value, ("metadata", "name"), str)
    return reader(entry, around)


def _is_made_by_another(entry: Entry, around: Surroundings) -> bool:
    """A dump of a cluster holds each job several times over: as itself, its Jobs and its Pods."""
    if entry.kind not in _READERS or entry.at("metadata", "ownerReferences") is None:
        return False
    for owner in check_shape(entry.value, ("metadata", "ownerReferences"), [dict]):
        kind = (str(owner.get("apiVersion")).rpartition("/")[0], str(owner.get("kind")))
        is_read = kind in _READERS or kind in _TIMERS
        if is_read and around.inventory.find(kind, str(owner.get("name")), entry.namespace):
            return True
    return False


def _timed_job(timer: Entry) -> Entry:
    own = _TIMERS[timer.kind]
    job = timer.value | {"kind": own.makes, "spec": timer.at(*own.spec)}
    place = Within(timer.place, own.spec) if timer.place else None
    return Entry(job, place, reference=timer.reference)
