"""Objects that make pods in ways that the check does not know."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import UNDECIDED, Fault, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.core.jobs.checked_kinds import Reader, Timer
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, mappings_in
from pulumi_batchml.integrations import registry

_KNOWN = {
    *GANG_KINDS,
    *(one.kind for one in registry.provided("read", Reader)),
    *(one.kind for one in registry.provided("read", Timer)),
}
# Their objects describe pods, but make none.
_HOLD_NO_JOBS = ("apiextensions.k8s.io", "config.k8s.io", "kyverno.io", "gatekeeper.sh")


@dataclass(frozen=True)
class Stranger:
    """An object of a kind that no reader knows, and its first pod."""

    entry: Entry
    path: KeyPath


def strangers(snapshot: Snapshot) -> Iterator[Stranger]:
    for entry in snapshot.inventory.entries:
        group = entry.kind[0]
        if "." not in group or group.endswith(_HOLD_NO_JOBS) or entry.kind in _KNOWN:
            continue
        if entry in snapshot.inventory.unreadable or _is_owned(entry):
            continue
        is_unread = _is_unread_step if group == "argoproj.io" else _is_pod_spec
        pods = (path for path, one in mappings_in(entry.value) if is_unread(one))
        if path := next(pods, None):
            yield Stranger(entry, path)


def _is_owned(entry: Entry) -> bool:
    return isinstance(entry.at("metadata", "ownerReferences"), list)


def _is_unread_step(mapping: Manifest) -> bool:
    from pulumi_batchml.check import argo  # It reads YAML, which the webhook's rules cannot.

    return argo.is_unread_step(mapping) or _is_pod_spec(mapping)


def _is_pod_spec(mapping: Manifest) -> bool:
    first = dig(mapping, "containers", 0)
    return isinstance(first, dict) and not first.keys().isdisjoint(("image", "resources"))


@rule("kind-not-read", UNDECIDED, strangers, KUBERNETES)
def kind_not_read(subject: Stranger, _: Snapshot) -> Iterator[Fault]:
    """Only its controller knows how many pods it makes, and whether they are a gang. So silence
    would not mean that they fit. The same holds for an Argo step that asks for devices, or whose
    manifest cannot be seen.

    Fix: check the job or the pods that it makes, or waive this.
    """
    problem = "makes pods in a way that is not read, so they may or may not fit"
    yield fault(subject.entry, problem, "check the job or the pods that it makes", subject.path)
