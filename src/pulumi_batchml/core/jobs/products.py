"""What a controller makes of a job beside its pods' templates: names, claims and other objects."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.kube.objects import MAX_NAME_LENGTH, KeyPath, Manifest, dig
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations import registry

SERVICES, CONFIG_MAPS, SECRETS, JOBS = "services", "configmaps", "secrets", "jobs.batch"


class Name(NamedTuple):
    """The longest of its sort that a job gives rise to."""

    text: str
    what: str
    form: Form
    path: KeyPath = ("metadata", "name")
    """The field to change."""
    longest: int = MAX_NAME_LENGTH
    leeway: int = 0
    """How much shorter chance may make it."""


class Claim(NamedTuple):
    """A PersistentVolumeClaim that a role's pods mount."""

    name: str
    spec: Manifest | None = None
    """That of one that is made for the job. None: it must be there."""
    is_shared: bool = True
    """False if each pod gets its own."""


class Products:
    """A kind's `products` part provides one. It takes any job that could be read."""

    kinds: tuple[Kind, ...] = ()
    """By group, or by apiVersion where another operator has the group's other versions."""
    own_volumes: tuple[str, ...] | None = ()
    """The names of those that it may add to a pod. None: they cannot be listed."""
    passes_priority = False
    """Whether a pod with no priority class gets its job's."""

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        """But for those that its reader has checked. `name` is the job's, as it will be stored."""
        return iter(())

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        """The fewest that it makes beside pods and claims, by their names in a ResourceQuota."""
        return {}

    def pod(self, job: Entry, role: Role) -> Mapping[str, Any]:
        return role.pod

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        """Those that are not among the pod's volumes."""
        return iter(())

    def field(self, job: Entry, role: Role, path: KeyPath) -> tuple[Entry, KeyPath]:
        """Where users write what ends up at that path of the pod's spec."""
        return role.entry or job, (*role.path, "spec", *path)


def products_of(entry: Entry) -> Products | None:
    by_kind, version = _by_kind(), str(entry.value.get("apiVersion"))
    return by_kind.get((version, entry.kind[1])) or by_kind.get(entry.kind)


def mappings(value: Any) -> list[Manifest]:
    """Of a list whose shape no reader has checked."""
    if type(value) is not list and not isinstance(known(value), list):
        return []
    return [one for one in value if type(one) is dict or isinstance(known(one), dict)]


def texts(value: Any) -> frozenset[str]:
    """Likewise."""
    return frozenset(map(str, value)) if isinstance(known(value), list) else frozenset()


def mounted_names(pod: Mapping[str, Any]) -> list[str]:
    return [
        str(mount.get("name"))
        for key in ("containers", "initContainers")
        for container in pod.get(key) or ()
        for use in ("volumeMounts", "volumeDevices")
        if use in container
        for mount in mappings(container[use])
    ]


def claims_from(templates: Any, role: Role, is_shared: bool) -> Iterator[Claim]:
    """Those of a list of claim templates that the role mounts."""
    for template in mappings(templates):
        if (name := str(dig(template, "metadata", "name"))) in mounted_names(role.pod_spec):
            yield Claim(name, dig(template, "spec") or {}, is_shared)


def revision_label(stateful_set: str) -> Name:
    """Its hash is a 32-bit number in letters, so most have ten and nearly all at least eight."""
    return Name(f"{stateful_set}-{'x' * 10}", "controller-revision-hash label", Form.HOST, leeway=2)


@functools.cache
def _by_kind() -> dict[Any, Products]:
    return {kind: one for one in registry.provided("products", Products) for kind in one.kinds}
