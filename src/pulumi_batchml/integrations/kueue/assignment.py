"""Giving each pod set its flavors, as Kueue's scheduler does while every queue is empty."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pulumi_batchml.core.kube.placement import (
    node_terms,
    tolerates,
    unmet_term,
)
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import PODS, Resources, times
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.pod_sets import PodSet
from pulumi_batchml.integrations.kueue.queues import ClusterQueue, Flavor, Kueue, Share


@dataclass(frozen=True)
class Mismatch:
    """Why a flavor is not for a pod set, whatever its quota."""

    flavor: Flavor
    problem: str
    fix: str


@dataclass(frozen=True, eq=False)
class Need:
    """What one pod set asks of one resource group."""

    pods: PodSet
    amounts: Resources
    flavors: Sequence[Flavor]
    mismatches: Mapping[Flavor, Mismatch]

    @property
    def allowed(self) -> list[Flavor]:
        return [flavor for flavor in self.flavors if flavor not in self.mismatches]


Choices = dict[Need, Flavor]


class Assignment:
    """For a queue whose flavors are all known."""

    def __init__(self, pod_sets: Sequence[PodSet], queue: ClusterQueue, kueue: Kueue) -> None:
        self.pod_sets, self.queue, self._kueue = pod_sets, queue, kueue
        self._flavors = {name: found for name in queue.flavors if (found := kueue.flavor(name))}

    @cached_property
    def needs(self) -> list[Need]:
        found = []
        for pods in self.pod_sets:
            asked = times({**pods.size, PODS: UNIT}, pods.count)
            for group in self.queue.groups:
                if amounts := {name: asked[name] for name in group.resources if name in asked}:
                    flavors = [self._flavors[name] for name in group.flavors]
                    refused = filter(None, (self._mismatch(pods, one, amounts) for one in flavors))
                    found.append(Need(pods, amounts, flavors, {m.flavor: m for m in refused}))
        return found

    @cached_property
    def choices(self) -> Choices:
        """Short of `needs` if the job is never admitted: then those of its first try."""
        return self._choose(with_strangers=False)

    @property
    def fits(self) -> bool:
        return len(self.choices) == len(self.needs)

    @property
    def fits_with_strangers(self) -> bool:
        """Whether it would, if its cohort had more queues than are in sight."""
        return len(self._choose(with_strangers=True)) == len(self.needs)

    def holds(self, flavor: Flavor, amounts: Resources) -> bool:
        name = flavor.entry.name
        return all(n <= self.queue.most((name, resource)) for resource, n in amounts.items())

    def _choose(self, with_strangers: bool) -> Choices:
        """It never backtracks. After a failure each need starts behind the flavor that it had."""
        tries: dict[tuple[int, ...], Choices] = {}
        starts = (0,) * len(self.needs)
        while starts not in tries:
            chosen = tries[starts] = {}
            used: Counter[Share] = Counter()
            following = [0] * len(starts)
            for index, need in enumerate(self.needs):
                flavor, end = self._scan(need, starts[index], used, with_strangers)
                if flavor is None:  # The pod set forgets how far its other needs got, too.
                    following = [
                        0 if other.pods is need.pods else start
                        for other, start in zip(self.needs, following, strict=True)
                    ]
                    break
                chosen[need], following[index] = flavor, (end + 1) % len(need.flavors)
                used.update({(flavor.entry.name, name): n for name, n in need.amounts.items()})
            else:
                return chosen
            starts = tuple(following)
        return next(iter(tries.values()))

    def _scan(
        self, need: Need, start: int, used: Counter[Share], with_strangers: bool
    ) -> tuple[Flavor | None, int]:
        """The best flavor from `start` on, and where the search ended."""
        queue = self.queue
        avoids_loans = queue.entry.at("spec", "flavorFungibility", "whenCanBorrow")
        reaches: dict[Flavor, int] = {}
        for index, flavor in enumerate(need.flavors[start:], start):
            shares = {(flavor.entry.name, name): n for name, n in need.amounts.items()}
            wanted = {share: used[share] + n for share, n in shares.items()}
            if flavor in need.mismatches or any(
                n > queue.most(share, with_strangers) for share, n in wanted.items()
            ):
                continue
            if avoids_loans != "TryNextFlavor":
                return flavor, index
            reaches[flavor] = max(queue.reach(share, n) for share, n in wanted.items())
            if not reaches[flavor]:
                return flavor, index
        return min(reaches, key=reaches.__getitem__, default=None), len(need.flavors) - 1

    def _mismatch(self, pods: PodSet, flavor: Flavor, amounts: Resources) -> Mismatch | None:
        role, name = pods.role, f"ResourceFlavor {flavor.entry.name}"
        own = role.pod_spec.get("tolerations") or ()
        for taint in flavor.taints:
            if not tolerates({"tolerations": [*own, *flavor.tolerations]}, taint):
                fix = f"add the toleration {{key: {taint['key']}, operator: Exists}}"
                return Mismatch(
                    flavor, f"does not tolerate the taint {taint['key']} of {name}", fix
                )
        # What a pod asks of labels that the flavor does not have is left to the scheduler.
        terms = [[e for e in t if e["key"] in flavor.labels] for t in node_terms(role.pod_spec)]
        if unmet := unmet_term(terms, {k: frozenset([v]) for k, v in flavor.labels.items()}):
            label = f"{unmet['key']}={flavor.labels[unmet['key']]}"
            fix = f"change its selector or affinity to accept {label}"
            return Mismatch(flavor, f"does not accept the label {label} of {name}", fix)
        return self._topology_mismatch(pods, flavor, amounts)

    def _topology_mismatch(
        self, pods: PodSet, flavor: Flavor, amounts: Resources
    ) -> Mismatch | None:
        notes, name = pods.role.annotations, f"ResourceFlavor {flavor.entry.name}"
        asked = [key for key in (*keys.TOPOLOGY_LEVELS, keys.ANY_TOPOLOGY) if key in notes]
        if not asked:
            if flavor.topology is None or all(one.topology for one in self._flavors.values()):
                return None
            fix = f'annotate its pods with {keys.ANY_TOPOLOGY}: "true"'
            return Mismatch(flavor, f"asks for no topology, which {name} demands", fix)
        if flavor.topology is None:
            if amounts.keys() == {PODS}:
                return None
            fix = f"remove the annotation {' and '.join(asked)}"
            return Mismatch(flavor, f"asks for a topology, and {name} has no topologyName", fix)
        topology = self._kueue.inventory.find(keys.TOPOLOGY, flavor.topology)
        levels = [one["nodeLabel"] for one in (topology and topology.at("spec", "levels")) or ()]
        for key in asked if levels else ():
            if key != keys.ANY_TOPOLOGY and notes[key] not in levels:
                problem = f"asks for the level {notes[key]}, which the Topology of {name} lacks"
                return Mismatch(flavor, problem, f"set {key} to one of {', '.join(levels)}")
        return None
