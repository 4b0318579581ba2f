"""One finding for all that something refuses in a workload's pods, with one fix for all of it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pulumi_batchml.check.analysis.admission import API
from pulumi_batchml.check.analysis.made_pods import Pod, Workload
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, error_if, fault
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig, spell
from pulumi_batchml.messages import in_words

_MOST_TOLD, _MOST_PLACES = 3, 8
_SECTIONS = ("resources", "resourcesPerNode", "securityContext", "podSecurityContext")
_MUTATIONS = {
    (API, "MutatingAdmissionPolicy"): "mutations",
    ("kyverno.io", "ClusterPolicy"): "mutate",
    ("kyverno.io", "Policy"): "mutate",
    ("mutations.gatekeeper.sh", "Assign"): "location",
}


@dataclass(frozen=True)
class Refusal:
    pod: Pod
    at: KeyPath
    """The container in the pod's spec, or nothing for the whole pod."""
    problem: str
    """What follows the name of that container or pod."""
    settings: Mapping[KeyPath, str] = field(default_factory=dict)
    """The values under `at` that end it."""
    change: str | None = None
    """The same in words, where no values do."""
    barrier: Entry | None = None
    relief: str | None = None
    """The change to the barrier that ends it."""
    doubt: str | None = None
    """What may yet let the pod in."""

    @property
    def who(self) -> str:
        if not self.at or self.pod.is_placeholder:
            return f"each {self.pod.title}"
        added = ", which its operator adds," * bool(self.pod.added(self.at))
        return f"container {dig(self.pod.spec, *self.at, 'name')} of each {self.pod.title}{added}"

    @property
    def unless(self) -> str | None:
        if self.pod.is_placeholder:
            return "it runs without them, as no gang"
        added = self.pod.added(self.at)
        return "the operator is set up otherwise" if added and not added.is_certain else self.doubt


def refusal_fault(
    workload: Workload, refusals: Iterable[Refusal], offers_both: bool = True
) -> Iterator[Fault]:
    """Without `offers_both`, the barrier is to change only where the job cannot."""
    if not (found := sorted(refusals, key=lambda one: one.unless is not None)):
        return
    first = found[0]
    problems = list(dict.fromkeys(f"{one.who} {one.problem}" for one in found))
    more = f"; and {len(problems) - _MOST_TOLD} more" * (len(problems) > _MOST_TOLD)
    doubt = f" unless {first.unless}" if first.unless else ""
    problem = f"{'; '.join(problems[:_MOST_TOLD])}{more}, so those pods will be refused{doubt}"

    reliefs = dict.fromkeys(one.relief for one in found)
    fixes = [own] if (own := _own_fix(found, first.pod.job)) else []
    if None not in reliefs and (offers_both or not fixes):
        fixes.append(" and ".join(filter(None, reliefs)))
    holder, path = first.pod.field((*first.at, *next(iter(first.settings), ("name",))))
    related = [one.barrier for one in found] + [one.pod.role.entry for one in found]
    yield fault(
        first.pod.job,
        problem,
        ", or ".join(fixes),
        path if holder is first.pod.job else (),
        [*related, workload.entry],
        error_if(not doubt),
    )


def filled_in(snapshot: Snapshot, word: str) -> str | None:
    """The doubt that a policy raises which changes pods, and mentions that field."""
    for entry, text in snapshot.once(_mutations):
        if word in text:
            return f"{entry.reference} fills that in"
    return None


def _mutations(snapshot: Snapshot) -> list[tuple[Entry, str]]:
    """Ours give no container resources or a security context."""
    found = []
    for kind, key in _MUTATIONS.items():
        for entry in snapshot.inventory.of(kind):
            if not entry.name.startswith("batchml"):
                # An unknown value has no text, and so leaves the rule undecided.
                text = json.dumps(entry.at("spec"), skipkeys=True, default=str)
                found += [(entry, text)] * (f'"{key}"' in text)
    return found


def _own_fix(refusals: Iterable[Refusal], job: Entry) -> str | None:
    """None if some of it is in no one's hands."""
    places: dict[str, dict[str, None]] = {}
    changes: dict[str, None] = {}
    for one in refusals:
        added = one.pod.added(one.at)
        if (added and not added.set_by) or not (one.settings or one.change):
            return None
        changes |= dict.fromkeys([one.change] if one.change else ())
        for path, value in one.settings.items():
            if added:
                place, rest = f"{path[0]} of {added.set_by}", path[1:]
            elif one.pod.is_placeholder:
                place, rest = f"the size of the {one.pod.title}s", path[-1:]
            else:
                place, rest = _place(one.pod, (*one.at, *path), job)
            places.setdefault(place, {})[f"{spell(rest)} to {value}"] = None
    steps = [f"set {in_words(values)} in {place}" for place, values in places.items()]
    rest_too = ["do likewise in the rest"] * (len(steps) > _MOST_PLACES)
    return "; ".join([*steps[:_MOST_PLACES], *rest_too, *changes])


def _place(pod: Pod, path: KeyPath, job: Entry) -> tuple[str, KeyPath]:
    holder, path = pod.field(path)
    cut = next((at + 1 for at, step in enumerate(path) if step in _SECTIONS), len(path) - 1)
    place = spell(path[:cut]) + f" of {holder.reference}" * (holder is not job)
    return place, path[cut:]
