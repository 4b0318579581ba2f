"""A gang at the quota gate: which of its pods it needs in order to start."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.agent.reconciler.view import Pod
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.resources import Resources, total
from pulumi_batchml.core.model import labels

Key = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True)
class Gang:
    """The unfinished pods of one PodGroup in one queue, or a pod that has no group."""

    key: Key
    pods: Sequence[Pod]
    group: Manifest | None
    """None while its operator, or the scheduler, has yet to make it."""

    @cached_property
    def let_in(self) -> list[Pod]:
        """Those that count against the quota, as they do until they have gone."""
        return [pod for pod in self.pods if labels.QUOTA_GATE not in pod.gates]

    @cached_property
    def held(self) -> list[Pod]:
        """Those that only our gate holds. Heads and launchers, which are few, come first."""
        held = [p for p in self.pods if p.gates == (labels.QUOTA_GATE,) and not p.is_ending]
        alike = Counter(map(_role, self.pods))
        return sorted(held, key=lambda pod: (alike[_role(pod)], len(pod.name), pod.name))

    @cached_property
    def lacking(self) -> list[Pod] | None:
        """The held pods that would make it whole. None while too few exist."""
        if self.group is None:
            return None
        spec = self.group.get("spec") or {}
        present = [pod for pod in self.let_in if not pod.is_ending]
        minimums = {one["name"]: one.get("minMember") or 0 for one in spec.get("subGroups") or ()}
        needed = []
        for subgroup, minimum in minimums.items():
            short = max(minimum - sum(pod.subgroup == subgroup for pod in present), 0)
            if len(found := [pod for pod in self.held if pod.subgroup == subgroup]) < short:
                return None
            needed += found[:short]
        short = max((spec.get("minMember") or 1) - len(present) - len(needed), 0)
        taken = {pod.name for pod in needed}
        others = [pod for pod in self.held if pod.name not in taken]
        return None if len(others) < short else [*needed, *others[:short]]

    @property
    def turn(self) -> tuple[int, str, Key]:
        """By priority and then age. A group outlasts its pods, so a restart keeps the turn."""
        created = dig(self.group, "metadata", "creationTimestamp")
        priority = max(pod.priority for pod in self.pods)
        return -priority, created or min(pod.created for pod in self.pods), self.key


def gangs_of(
    pods: Iterable[Pod], groups: Mapping[Key, Manifest], scheduler: SchedulerAgent
) -> Iterator[Gang]:
    members: dict[Key, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.group:
            members[pod.namespace, pod.group].append(pod)
        else:
            alone: Manifest | None = None if scheduler.groups_every_pod else {}
            yield Gang((pod.namespace, f"Pod/{pod.name}"), [pod], alone)
    yield from (Gang(key, own, groups.get(key)) for key, own in members.items())


def size_of(pods: Iterable[Pod]) -> Resources:
    return total(pod.size for pod in pods)


def _role(pod: Pod) -> tuple[object, ...]:
    return pod.pool, *sorted(pod.size.items())
