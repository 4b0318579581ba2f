"""Rules about what a namespace refuses, for gangs and for every other workload."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pulumi_batchml.check.analysis.admission import API
from pulumi_batchml.check.analysis.made_pods import Workload, workloads
from pulumi_batchml.check.analysis.placement import names_a_pool
from pulumi_batchml.check.analysis.pod_security import Breach, breaches
from pulumi_batchml.check.analysis.pod_sources import (
    NAMESPACE,
    USUAL_NAMESPACE,
    PodSource,
    elsewhere,
    pod_sources,
)
from pulumi_batchml.check.analysis.resource_quotas import (
    affinity_bans,
    has_quotas,
    terms_across_namespaces,
)
from pulumi_batchml.check.analysis.restricted import (
    CONTEXT,
    demands,
    enforced_minor,
    may_be_root,
    refused_volumes,
)
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.analysis.team_priorities import refused_classes
from pulumi_batchml.check.rules.finding import ERROR, Fault, Severity, error_if, fault
from pulumi_batchml.check.rules.refusals import Refusal, filled_in, refusal_fault
from pulumi_batchml.check.rules.rule import KUBERNETES, OURS, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.core.jobs.products import texts
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig, spell
from pulumi_batchml.core.kube.pod_security import ENFORCE_LABEL
from pulumi_batchml.core.kube.shapes import PLACEMENT, REQUIRED, FieldError, check_shape
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.tenants import is_about_tenants

_OUTSIDERS = "batchml-outsider-pods"
_LEVELS = ("baseline", "restricted")


def _sources(snapshot: Snapshot) -> list[PodSource]:
    return list(pod_sources(snapshot))


_IN_NAMESPACES = when(lambda snapshot: snapshot.inventory.of(NAMESPACE), _sources)


@rule("pod-security-baseline", ERROR, _IN_NAMESPACES, KUBERNETES, decides_fit=True)
def meets_baseline(source: PodSource, snapshot: Snapshot) -> Iterator[Fault]:
    """A namespace under `isolation: strict`, or whose Pod Security label enforces `baseline` or
    `restricted`, refuses pods that reach into their node. The label alone admits a job and refuses
    its pods. A warning under `guard.enforce: warn`, and for a field that only some releases of
    Kubernetes check.

    Fix: remove the field, or give the team the exception for it.
    """
    name = source.entry.namespace or USUAL_NAMESPACE
    if (namespace := snapshot.inventory.find(NAMESPACE, name)) is None:
        return
    level = namespace.labels.get(ENFORCE_LABEL)
    if level not in _LEVELS and not _is_strict(namespace):
        return
    told, unknown = set(), None
    for holder, part in source.parts:
        for breach in breaches(part):
            if not isinstance(breach, Breach):
                unknown = breach
            elif (cause := (breach.control, _shown(breach.value))) not in told:
                told.add(cause)
                yield from _breach_fault(source, holder, breach, namespace)
    known(unknown)


def _breach_fault(
    source: PodSource, holder: Entry, breach: Breach, namespace: Entry
) -> Iterator[Fault]:
    exception, level = breach.exception, namespace.labels.get(ENFORCE_LABEL)
    granted = str(namespace.annotations.get(labels.EXCEPTIONS)).split(", ")
    by_guard = _is_strict(namespace) and exception not in granted
    by_label = level in _LEVELS and enforced_minor(namespace) >= breach.control.since
    if not (by_guard or by_label):
        return
    fix = breach.control.fix
    if holder is not source.entry:
        fix = f"in {holder.reference}, {fix}"
    if by_guard and exception:
        fix += f", or add {exception} to teams.{namespace.labels.get(labels.TEAM)}.exceptions"
    # The platform takes its own label off for a team that has an exception.
    is_owners_label = not by_guard or labels.ADOPTED in namespace.labels
    if by_label and is_owners_label:
        fix += " and" if by_guard and exception else ", or"
        fix += f" have that label of {namespace.reference} lowered to privileged"
    barrier = (
        f"its label {ENFORCE_LABEL}={level}"
        if by_label and is_owners_label
        else "isolation: strict"
    )
    is_certain = (by_guard and not _only_warns(namespace)) or (
        by_label and not breach.control.varies
    )
    problem = (
        f"has {_field(source, holder, breach.path)}{_shown(breach.value)}, which namespace "
        f"{namespace.name} forbids by {barrier}"
    )
    if source.namespace is None:
        problem, is_certain = f"{problem}, unless {elsewhere(namespace.name)}", False
    yield _fault(source, holder, breach.path, problem, fix, error_if(is_certain), namespace)


def _restricted(snapshot: Snapshot) -> dict[str | None, Entry]:
    latest = {one.name: one for one in snapshot.inventory.of(NAMESPACE)}
    return {k: one for k, one in latest.items() if one.labels.get(ENFORCE_LABEL) == "restricted"}


@rule("pod-security-restricted", ERROR, when(_restricted, workloads), KUBERNETES, decides_fit=True)
def meets_restricted(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """A namespace that enforces `restricted` admits a job, and refuses its pods unless they run as
    no root, with a seccomp profile, with no capability and no way to gain one, and with only some
    types of volume. Containers that an operator adds count too.

    Fix: give the pod and each container the security context that the finding names.
    """
    own_namespace = workload.entry.namespace
    if (namespace := snapshot.once(_restricted).get(own_namespace or USUAL_NAMESPACE)) is None:
        return
    minor, found = enforced_minor(namespace), []
    barrier = f"in namespace {namespace.name}, which enforces restricted"
    for pod in workload.pods:
        settings: dict[tuple[KeyPath, str | None], dict[KeyPath, str]] = {}
        for at, field, value in demands(pod, minor):
            doubt = filled_in(snapshot, str(field[0]))
            if str(field[0]).startswith("runAs") and may_be_root(pod, minor):
                doubt = "Kubernetes is 1.35 or later, and allows that in a user namespace"
            settings.setdefault((at, doubt), {})[CONTEXT, *field] = value
        for (at, doubt), own in settings.items():
            needs = " and ".join(f"{spell(path[1:])}: {value}" for path, value in own.items())
            found.append(Refusal(pod, at, f"needs {needs}", own, doubt=doubt))
        for name, kind in refused_volumes(pod):
            change = f"mount {name} through a PersistentVolumeClaim"
            found.append(Refusal(pod, (), f"may not have the {kind} volume {name}", change=change))
    relief = f"set the label {ENFORCE_LABEL} of {namespace.reference} to baseline"
    if own_namespace is None:
        found = [replace(one, doubt=elsewhere(namespace.name)) for one in found]
    refusals = (replace(one, barrier=namespace, relief=relief) for one in found)
    for one in refusal_fault(workload, refusals):
        yield replace(one, problem=f"{barrier}, {one.problem}")


@rule("team-priority-allowed", ERROR, _IN_NAMESPACES, OURS, decides_fit=True)
def priority_allowed(source: PodSource, snapshot: Snapshot) -> Iterator[Fault]:
    """In a team's namespace, the guard refuses a priority class that is above the platform's own,
    or with which a pod would evict others. A warning under `guard.enforce: warn`.

    Fix: use one of the platform's priorities, or have the class labelled `batchml.io/for-teams`.
    """
    if (namespace := source.namespace) is None or labels.TEAM not in namespace.labels:
        return
    for name, template in refused_classes(source, snapshot):
        yield _fault(
            source,
            template.holder if template else source.entry,
            (*template.path, "spec", "priorityClassName") if template else (),
            f"has the priority class {name}, which would put it ahead of other teams' work, so "
            f"namespace {namespace.name} forbids it",
            "use one of the platform's priorities or none, or have an administrator label "
            f"PriorityClass/{name} {labels.FOR_TEAMS}=true",
            error_if(not _only_warns(namespace)),
            namespace,
        )


def _outsider_policy(snapshot: Snapshot) -> Entry | None:
    return snapshot.inventory.find((API, "ValidatingAdmissionPolicy"), _OUTSIDERS)


@rule(
    "pod-outside-teams",
    ERROR,
    when(_outsider_policy, _sources),
    OURS,
    unless=("gang-uses-own-queue",),
)
def outside_teams(source: PodSource, snapshot: Snapshot) -> Iterator[Fault]:
    """In a namespace of no team, the guard refuses a pod that selects or tolerates one of the
    platform's pools, or names a scheduler that has queues only for teams. A warning under
    `guard.enforce: warn`.

    Fix: run it in a team's namespace, or remove that field.
    """
    entry, policy = source.entry, _outsider_policy(snapshot)
    is_teams = source.namespace and labels.TEAM in source.namespace.labels
    if not (policy and entry.namespace) or is_teams or source.gang or entry.kind[1] == "DaemonSet":
        return
    binding = snapshot.inventory.find((API, "ValidatingAdmissionPolicyBinding"), _OUTSIDERS)
    denies = bool(binding and "Deny" in texts(binding.at("spec", "validationActions")))
    pools = [name for name, pool in snapshot.pools.items() if pool.is_ours]
    scheduler = snapshot.own_setup.family.pod_name
    keeps_scheduler = "schedulerName" in repr(policy.at("spec", "validations"))
    for template in source.templates:
        try:
            pod = check_shape(entry.value, (*template.path, "spec"), PLACEMENT) or {}
        except FieldError:  # The API server refuses it before the guard sees it.
            continue
        is_scheduled = keeps_scheduler and pod.get("schedulerName") == scheduler
        if names_a_pool(pod, pools):
            aim, field = "aims at a pool", f"its selector and toleration for {labels.POOL}"
        elif is_scheduled and not entry.at("metadata", "ownerReferences"):
            aim, field = f"names the scheduler {scheduler}", "its schedulerName"
        else:
            continue
        yield fault(
            entry,
            f"{aim} that is only for teams, but namespace {entry.namespace} belongs to none",
            f"prepare it for a team, or remove {field}",
            (*template.path, "spec"),
            [policy],
            error_if(denies),
        )


def _may_ban_affinity(snapshot: Snapshot) -> bool:
    return has_quotas(snapshot) or bool(snapshot.inventory.of(NAMESPACE))


@rule(
    "pod-affinity-in-namespace",
    ERROR,
    when(_may_ban_affinity, _sources),
    KUBERNETES,
    decides_fit=True,
)
def affinity_in_namespace(source: PodSource, snapshot: Snapshot) -> Iterator[Fault]:
    """A ResourceQuota of no pods with the scope CrossNamespacePodAffinity refuses a pod whose
    affinity or anti-affinity names any namespace, even its own. So does `isolation: strict`, but
    for the term with which `prepare` keeps tenants apart. A warning under `guard.enforce: warn`.

    Fix: remove `namespaces` and `namespaceSelector` from the term.
    """
    quota = snapshot.once(affinity_bans).get(source.entry.namespace)
    strict = source.namespace if source.namespace and _is_strict(source.namespace) else None
    if (barrier := quota or strict) is None:
        return
    for template in source.templates:
        pod = dig(template.value, "spec")
        for path in terms_across_namespaces(pod):
            repels = path[1:3] == ("podAntiAffinity", REQUIRED)
            if not quota and repels and is_about_tenants(dig(pod, *path[:-1])):
                continue
            who = quota.reference if quota else "isolation: strict"
            yield _fault(
                source,
                template.holder,
                (*template.path, "spec", *path),
                f"has {path[-1]} in its {path[1]}, and {who} allows no such pod, so "
                f"its pods will {'get a warning' if _only_warns(barrier) else 'be refused'}",
                f"remove {path[-1]}; the term then applies to the pod's own namespace",
                error_if(not _only_warns(barrier)),
                barrier,
            )
            return


def _is_strict(namespace: Entry) -> bool:
    return bool(namespace.labels.get(labels.ISOLATION) == "strict")


def _only_warns(namespace: Entry) -> bool:
    return bool(namespace.annotations.get(labels.ENFORCE) == "warn")


def _field(source: PodSource, holder: Entry, path: KeyPath) -> str:
    return spell(path) + f" in {holder.reference}" * (holder is not source.entry)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return ""
    return f": {str(value).lower() if isinstance(value, bool) else value}"


def _fault(
    source: PodSource,
    holder: Entry,
    path: KeyPath,
    problem: str,
    fix: str,
    severity: Severity,
    barrier: Entry,
) -> Fault:
    own_path = path if holder is source.entry else ()
    return fault(source.entry, problem, fix, own_path, (barrier, holder), severity)
