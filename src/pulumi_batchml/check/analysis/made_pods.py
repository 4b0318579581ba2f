"""The pods that each job or other workload will send to the API server."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.cheap import changed, kept
from pulumi_batchml.check.analysis.limit_ranges import CONTAINER_LISTS, LIMIT_RANGE, LimitRange
from pulumi_batchml.check.analysis.pod_sources import is_admitted, is_to_be_judged
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.products import (
    Claim,
    Products,
    mappings,
    mounted_names,
    products_of,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.pod_security import TEMPLATE_PATHS
from pulumi_batchml.core.kube.resources import format_resources
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown, attempt, known
from pulumi_batchml.core.model.gang import Added, Gang, Role

_PLAIN = Products()


@dataclass(eq=False)
class Pod:
    """Each of a role's, before admission."""

    job: Entry
    """The object that asks for it, which in a group of several is not the gang's."""
    role: Role
    products: Products
    is_placeholder: bool = False
    """Whether it is the scheduler's, and only holds the room of one of the role's."""
    replaced: Sequence[Added] = ()
    """What its operator is set up to add another container for."""

    @property
    def title(self) -> str:
        return f"{self.role.name} {'placeholder' if self.is_placeholder else 'pod'}".lstrip()

    @kept
    def spec(self) -> Mapping[str, Any]:
        if self.replaced:
            added = tuple(one for one in self.role.added if one not in self.replaced)
            return self.products.pod(self.job, changed(self.role, added=added))
        if not self.is_placeholder:
            return self.products.pod(self.job, self.role)
        pause = fields.container("pause", format_resources(self.role.placeholder or {}))
        return {
            "containers": [pause],
            "priorityClassName": self.role.pod_spec.get("priorityClassName"),
        }

    @property
    def containers(self) -> Iterator[tuple[KeyPath, Manifest]]:
        for key in CONTAINER_LISTS:
            for at, one in enumerate(self.spec.get(key) or ()):
                yield (key, at), one

    @property
    def claims(self) -> list[Claim]:
        """A volume that no container mounts is not waited for."""
        found = list(self.products.claims(self.job, self.role))
        for volume in mappings(self.spec.get("volumes")):
            if "persistentVolumeClaim" not in volume and "ephemeral" not in volume:
                continue
            named = known(dig(volume, "persistentVolumeClaim", "claimName"))
            spec = known(dig(volume, "ephemeral", "volumeClaimTemplate", "spec"))
            if (named or spec) and (name := str(volume.get("name"))) in mounted_names(self.spec):
                found.append(Claim(str(named)) if named else Claim(name, spec, is_shared=False))
        return found

    def added(self, path: KeyPath) -> Added | None:
        """If the path leads into a container that the operator adds."""
        container = dig(self.spec, *path[:2])
        return next((one for one in self.role.added if one.container is container), None)

    def field(self, path: KeyPath) -> tuple[Entry, KeyPath]:
        return self.products.field(self.job, self.role, path)


@dataclass(eq=False)
class Workload:
    """A gang, or an object of Kubernetes' own that makes pods and is no gang."""

    entry: Entry
    pods: Sequence[Pod]
    gang: Gang | None = None

    def namespaces(self, among: Collection[str | None]) -> list[str | None]:
        """Its own first. Where it or a barrier names none, a gang may meet others too."""
        own = self.entry.namespace
        others = ([None] if own else among) if self.gang else ()
        return [one for one in dict.fromkeys((own, *others)) if one in among]

    @property
    def with_placeholders(self) -> list[Pod]:
        held = (pod for pod in self.pods if pod.role.placeholder)
        return [*self.pods, *(Pod(p.job, p.role, p.products, is_placeholder=True) for p in held)]

    @property
    def jobs(self) -> Iterator[tuple[Entry, Products, list[Role]]]:
        for job, products in {pod.job: pod.products for pod in self.pods}.items():
            yield job, products, [pod.role for pod in self.pods if pod.job is job]


def gang_workloads(snapshot: Snapshot) -> list[Workload]:
    return [Workload(gang.entry, list(_pods(gang, snapshot)), gang) for gang in snapshot.gangs]


def workloads(snapshot: Snapshot) -> list[Workload]:
    found = list(snapshot.once(gang_workloads))
    # The gang of a timer is its run, which has its reference.
    taken = {
        (pod.job.namespace, pod.job.reference, pod.job.kind[0]) for one in found for pod in one.pods
    }
    for kind, path in TEMPLATE_PATHS.items():
        for entry in snapshot.inventory.of(kind):
            is_new = (entry.namespace, entry.reference, kind[0]) not in taken
            if is_new and (role := _plain_role(entry, path, snapshot)):
                found.append(Workload(entry, [Pod(entry, role, products_of(entry) or _PLAIN)]))
    return found


def ranges_over(workload: Workload, snapshot: Snapshot) -> Sequence[LimitRange]:
    """Undecided if one of them could not be read, since its defaults may mend a pod."""
    namespace = workload.entry.namespace
    for entry in snapshot.inventory.of(LIMIT_RANGE):
        if entry in snapshot.inventory.unreadable and entry.namespace == namespace:
            raise UndecidedError(Unknown("what it fills in", entry))
    return snapshot.limit_ranges.get(namespace, ())


def _is_replaced(added: Added, gang: Gang, snapshot: Snapshot) -> bool:
    if not (added.flag and gang.operator):
        return False
    operator = snapshot.around.operator(gang.operator, gang.namespace)
    return operator is not None and operator.flag(added.flag) is not None


def _pods(gang: Gang, snapshot: Snapshot) -> Iterator[Pod]:
    own = products_of(gang.entry) or _PLAIN
    for role in gang.active_roles:
        replaced = [one for one in role.added if attempt(_is_replaced, one, gang, snapshot) is True]
        if role.entry and (products := products_of(role.entry)):
            pod = Pod(role.entry, role, products, replaced=replaced)
        else:
            pod = Pod(gang.entry, role, own, replaced=replaced)
        if not is_admitted(pod.job):
            yield pod


def _plain_role(entry: Entry, path: KeyPath, snapshot: Snapshot) -> Role | None:
    """None for one that makes no pods, and for what may be only a patch of another."""
    try:
        if not is_to_be_judged(entry, snapshot.inventory):
            return None
        template = fields.pod_template(entry.value, path)
        key = "parallelism" if entry.kind[0] == "batch" else "replicas"
        pods = fields.count(entry.value, (*path[:-1], key), 1)
        return Role("", pods, 1, template, {}, path) if pods else None
    except fields.FieldError:
        return None
    except UndecidedError as error:
        unknown: Any = error.unknown
        return Role("", 1, 1, unknown, {}, path)
