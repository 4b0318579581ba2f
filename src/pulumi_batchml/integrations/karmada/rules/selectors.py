"""Rules about policies that select no object, or no cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, api_group, dig, spell
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations.karmada.analysis import (
    CLUSTER,
    KARMADA,
    overrides,
    policies,
    propagations,
)

_MISSPELT = 0.8


@dataclass(frozen=True)
class Policy:
    """One that propagates objects, or overrides their fields."""

    entry: Entry
    peers: Sequence[Entry]
    """All that do the same."""


def _policies(snapshot: Snapshot) -> list[Policy]:
    sorts = snapshot.once(policies), snapshot.once(overrides)
    return [Policy(entry, peers) for peers in sorts for entry in peers]


def _selectors(policy: Entry) -> Sequence[Manifest]:
    return policy.at("spec", "resourceSelectors") or ()


def _scope(policy: Entry) -> str | None:
    return None if policy.kind[1].startswith("Cluster") else policy.namespace


def _misses(policy: Entry, selector: Manifest, obj: Entry) -> list[str]:
    """The keys of the selector that rule the object out. A name outranks labels."""
    missed = [key for key in ("apiVersion", "kind") if selector.get(key) != obj.value.get(key)]
    if not obj.shares_namespace(_scope(policy) or selector.get("namespace") or None):
        missed.append("namespace")
    if name := selector.get("name"):
        return missed + ["name"] * (name != obj.name)
    return missed + ["labelSelector"] * (not selects(selector.get("labelSelector"), obj.labels))


def _by_kind_and_name(snapshot: Snapshot) -> dict[tuple[str, str], list[Entry]]:
    found: dict[tuple[str, str], list[Entry]] = {}
    for entry in snapshot.inventory.entries:
        if not entry.kind[0].endswith("karmada.io"):
            found.setdefault(("kind", entry.kind[1].lower()), []).append(entry)
            found.setdefault(("name", entry.name), []).append(entry)
    return found


@rule("karmada-policy-selects-nothing", ERROR, _policies, KARMADA, decides_fit=True)
def selects_nothing(policy: Policy, snapshot: Snapshot) -> Iterator[Fault]:
    """A policy takes only objects of its own namespace, by their exact apiVersion, kind, and name
    or labels. Karmada says nothing of one that takes none, and the job stays on the control plane.
    Reported where an object that no policy takes differs from a selector in only one of these. An
    error for a selector of another namespace than the policy's, which Karmada refuses.

    Fix: put the policy into the job's namespace, and copy the job's apiVersion, kind and name.
    """
    entry, index = policy.entry, snapshot.once(_by_kind_and_name)
    for number, selector in enumerate(_selectors(entry)):
        path: KeyPath = ("spec", "resourceSelectors", number)
        named = index.get(("name", selector.get("name") or ""), ())
        of_kind = index.get(("kind", str(selector.get("kind")).lower()), ())
        if (own := _scope(entry)) and (other := selector.get("namespace") or own) != own:
            problem = f"selects objects of the namespace {other} from {own}, which Karmada refuses"
            meant = [one for one in named or of_kind if one.namespace == other and one in of_kind]
            fix = f"set {spell((*path, 'namespace'))} to {own}"
            if meant:
                fix = f"set metadata.namespace to {other}"
            yield fault(entry, problem, fix, (*path, "namespace"), meant)
            return
        if any(not _misses(entry, selector, one) for one in (named or of_kind)):
            continue
        for obj in (*named, *of_kind):
            missed = _misses(entry, selector, obj)
            if _is_near(selector, obj, missed) and not _is_taken(obj, policy):
                outcome = "stays on the control plane"
                if "Override" in entry.kind[1]:
                    outcome = "reaches its members unchanged"
                problem = (
                    f"selects nothing in the input: {obj.reference} differs in "
                    f"{' and '.join(missed)}, and so {outcome}"
                )
                fix, path = _correction(entry, path, obj, missed)
                severity = error_if(Complete.REST in snapshot.complete and "namespace" in missed)
                yield fault(entry, problem, fix, path, [obj], severity)
                return


def _is_job(kind: Kind) -> bool:
    return kind in GANG_KINDS or kind[0] == "batch"


def _is_near(selector: Manifest, obj: Entry, missed: list[str]) -> bool:
    is_job = _is_job(obj.kind)
    if missed in (["name"], ["labelSelector"]):
        return is_job
    if missed in (["namespace"], ["apiVersion"]):
        return is_job or bool(selector.get("name"))
    if not set(missed) <= {"apiVersion", "kind"}:
        return False
    is_misspelt = nearest(str(selector.get("kind")), [obj.kind[1]], _MISSPELT) is not None
    return is_misspelt or (is_job and str(selector.get("kind")).lower().endswith("job"))


def _is_taken(obj: Entry, policy: Policy) -> bool:
    return any(not _misses(peer, one, obj) for peer in policy.peers for one in _selectors(peer))


def _correction(policy: Entry, at: KeyPath, obj: Entry, missed: list[str]) -> tuple[str, KeyPath]:
    path = (*at, missed[0])
    if missed == ["namespace"]:
        path = ("metadata", "namespace") if _scope(policy) else path
        also = ", in its selectors too" * bool(_scope(policy) and policy.at(*at, "namespace"))
        return f"set {spell(path)} to {obj.namespace}{also}", path
    if missed == ["labelSelector"]:
        return f"put the labels that it selects into metadata.labels of {obj.reference}", path
    values = {"name": obj.name, "apiVersion": obj.value.get("apiVersion"), "kind": obj.kind[1]}
    return f"set {' and '.join(f'{spell((*at, key))} to {values[key]}' for key in missed)}", path


@rule("karmada-clusters-exist", ERROR, _policies, KARMADA, decides_fit=True)
def clusters_exist(policy: Policy, snapshot: Snapshot) -> Iterator[Fault]:
    """Karmada takes any name or label for a cluster. A job whose policy matches none is never
    scheduled, and an override that matches none changes nothing. Checked for policies on jobs
    where Clusters are in the input, and an error where that is complete.

    Fix: name registered clusters, or label them as the policy expects.
    """
    entry, clusters = policy.entry, snapshot.inventory.of(CLUSTER)
    if not clusters:
        return
    jobs = [job for one in snapshot.once(propagations) if one.entry is entry for job in one.jobs]
    kinds = [(api_group(one), str(one.get("kind"))) for one in _selectors(entry)]
    if not (jobs or any(map(_is_job, kinds))):
        return
    affinities = list(_affinities(entry))
    matched = {path: [one for one in clusters if _matches(own, one)] for path, own in affinities}
    is_stuck = "Override" not in entry.kind[1] and not any(matched.values())
    names = snapshot.inventory.by_name(CLUSTER)
    for path, affinity in affinities:
        missing = [name for name in affinity.get("clusterNames") or () if name not in names]
        if missing:
            problem = f"names the cluster {missing[0]}, which is not in the input"
            match = nearest(missing[0], names, _MISSPELT)
            fix = (
                f"did you mean {match}?"
                if match
                else "register that cluster, and give it to the check"
            )
        elif not matched[path]:
            problem = f"matches none of the clusters in the input by {spell(path)}"
            fix = f"select a cluster that is there, as with {{clusterNames: [{clusters[0].name}]}}"
        else:
            continue
        problem += ", so its jobs are never scheduled" * is_stuck
        severity = error_if(is_stuck and Complete.REST in snapshot.complete)
        yield fault(entry, problem, fix, path, [*(jobs * is_stuck), *clusters], severity)
        return


def _affinities(policy: Entry) -> Iterator[tuple[KeyPath, Any]]:
    paths: list[KeyPath] = [("spec", "placement", "clusterAffinity"), ("spec", "targetCluster")]
    listed: KeyPath = ("spec", "placement", "clusterAffinities")
    paths += [(*listed, index) for index in range(len(policy.at(*listed) or ()))]
    rules = range(len(policy.at("spec", "overrideRules") or ()))
    paths += [("spec", "overrideRules", index, "targetCluster") for index in rules]
    return ((path, policy.at(*path)) for path in paths if policy.at(*path))


def _matches(affinity: Manifest, cluster: Entry) -> bool:
    """A zone is left out: it is matched against a list."""
    fields = {key: value for key in ("provider", "region") if (value := cluster.at("spec", key))}
    terms = dig(affinity, "fieldSelector", "matchExpressions") or ()
    return (
        cluster.name not in (affinity.get("exclude") or ())
        and cluster.name in (affinity.get("clusterNames") or [cluster.name])
        and selects(affinity.get("labelSelector"), cluster.labels)
        and selects({"matchExpressions": [one for one in terms if one["key"] != "zone"]}, fields)
    )
