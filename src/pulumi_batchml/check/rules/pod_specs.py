"""Rules about pods that the API server refuses in any namespace."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.limit_ranges import with_defaults
from pulumi_batchml.check.analysis.made_pods import Pod, Workload, gang_workloads, ranges_over
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault
from pulumi_batchml.check.rules.refusals import Refusal, filled_in, refusal_fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.core.jobs.kinds import exact_kind
from pulumi_batchml.core.jobs.products import mappings, mounted_names
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, spell
from pulumi_batchml.core.kube.resources import is_exact
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known

ACCOUNT, RUNTIME_CLASS = ("", "ServiceAccount"), ("node.k8s.io", "RuntimeClass")
_REFERENCES = {
    "runtimeClassName": (RUNTIME_CLASS, ()),
    "serviceAccountName": (ACCOUNT, ("default",)),
}
"""By field, the kind that it names, and the names that every cluster has."""


@rule("pod-spec-valid", ERROR, when(lambda _: True, gang_workloads), KUBERNETES, decides_fit=True)
def spec_valid(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """Most operators accept a template that is no valid pod, and then fail to make any: one that
    requests a device or hugepages without a limit, mounts a volume that it does not have, or has
    two containers of one name.

    Fix: correct the field that the finding names.
    """
    each = [attempt(_flaws, pod, workload, snapshot) for pod in workload.pods]
    if found := [flaw for own in each if not is_unknown(own) for flaw in own]:
        yield from refusal_fault(workload, found)
    for own in each:
        known(own)


def _flaws(pod: Pod, workload: Workload, snapshot: Snapshot) -> list[Refusal]:
    found, names = [], set()
    for at, container in pod.containers:
        for name, amount in _unlimited(container):
            stored = with_defaults(pod.spec, ranges_over(workload, snapshot))
            if dig(stored, *at, "resources", "limits", name) is None:
                limit: dict[KeyPath, str] = {("resources", "limits", name): amount}
                found.append(Refusal(pod, at, f"requests {name} without a limit", limit))
        if (own := container.get("name")) and own in names:
            change = f"rename one of the containers {own}"
            found.append(Refusal(pod, (), f"has two containers named {own}", change=change))
        names.add(own)
    for name in _missing_volumes(pod):
        problem = f"mounts {name}, which is none of its volumes"
        change = f"add a volume {name} to {_field(pod, 'volumes')}"
        found.append(Refusal(pod, (), problem, change=change, doubt=filled_in(snapshot, name)))
    return found


def _unlimited(container: Manifest) -> Iterator[tuple[str, str]]:
    """Its requests that need a limit, and have none."""
    resources = container.get("resources") or {}
    requests, limits = resources.get("requests") or {}, resources.get("limits") or {}
    for name, amount in requests.items() if requests != limits else ():
        if limits.get(name) is None and amount is not None and is_exact(str(name)):
            yield str(name), str(amount)


def _missing_volumes(pod: Pod) -> list[str]:
    if pod.products.own_volumes is None or not (mounted := mounted_names(pod.spec)):
        return []
    names = {str(one.get("name")) for one in mappings(pod.spec.get("volumes"))}
    if names.issuperset(mounted):
        return []
    names.update(pod.products.own_volumes, (c.name for c in pod.products.claims(pod.job, pod.role)))
    return [name for name in dict.fromkeys(mounted) if name not in names]


@rule(
    "pod-reference-exists",
    ERROR,
    when(lambda snapshot: Complete.REST in snapshot.complete, gang_workloads),
    KUBERNETES,
    decides_fit=True,
)
def reference_exists(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """The API server refuses a pod whose RuntimeClass or ServiceAccount does not
    exist. This is judged only where the input is complete.

    Fix: create it, or correct the name.
    """
    found = []
    for pod in workload.pods:
        for key, (kind, built_in) in _REFERENCES.items():
            name = pod.spec.get(key)
            if not name or name in built_in or (kind is ACCOUNT and _brings_account(pod)):
                continue
            namespace = pod.job.namespace if kind is ACCOUNT else None
            if not snapshot.inventory.find(kind, str(name), namespace):
                problem = f"names {kind[1]}/{name}, which does not exist"
                change, relief = f"correct {_field(pod, key)}", f"create {kind[1]}/{name}"
                found.append(Refusal(pod, (), problem, change=change, relief=relief))
    yield from refusal_fault(workload, found)


def _brings_account(pod: Pod) -> bool:
    kind = exact_kind(pod.job.value)
    return kind is not None and kind.brings_account(pod.role)


def _field(pod: Pod, key: str) -> str:
    holder, path = pod.field((key,))
    return spell(path) + f" of {holder.reference}" * (holder is not pod.job)
