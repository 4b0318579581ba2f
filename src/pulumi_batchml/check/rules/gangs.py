"""Rules about the shape of a gang, whatever the cluster."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.analysis.team_priorities import SYSTEM_CLASSES
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if
from pulumi_batchml.check.rules.operator_facts import operator_facts
from pulumi_batchml.check.rules.rule import INTEGRATIONS, KARPENTER, KUBERNETES, SCHEDULERS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import (
    gang_fault,
    gangs,
    gangs_and_runtimes,
    template_fault,
    when,
)
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.membership import is_marked
from pulumi_batchml.core.jobs.native_groups import (
    NATIVE_GANGS,
    by_group,
    native_groups,
    reference_of,
)
from pulumi_batchml.core.kube.resources import EFA, GPU, is_device
from pulumi_batchml.core.kube.unknown import attempt, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import nearest, suggest


@rule("gang-min-exceeds-replicas", ERROR, gangs, *SCHEDULERS, NATIVE_GANGS, decides_fit=True)
def minimum_exceeds_replicas(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The scheduler waits for the gang's minimum of pods, which must therefore exist. A warning
    for a PodGroup of several objects, since more of them may be elsewhere.

    Fix: lower minAvailable, minMember or minCount.
    """
    if (operator := operator_facts(gang.operator)).derives_minimum and not native_groups(gang):
        return
    is_paused = (gang.operator is None or operator.pauses_at_zero) and not gang.operator_groups
    if gang.replicas == 0 and not (is_paused or operator.derives_minimum):
        yield gang_fault(gang, "has no pods", "give each role its replicas")
    for part in by_group(gang):
        if not part.minimum > part.replicas > 0:
            continue
        key, most = _minimum_key(part), _at_once(part)
        fix = f"lower {key} to {most}"
        if key == "minAvailable" and most == part.replicas:
            fix += ", or remove it"
        outside = [role for role in gang.roles if native_groups(gang) and not reference_of(role)]
        if part.replicas + sum(role.replicas for role in outside) == part.minimum:
            fix = f"name that group in {' and '.join(role.name for role in outside)} too, or {fix}"
        is_whole = gang.kind not in ("PodGroup", "Pod") or Complete.REST in snapshot.complete
        yield gang_fault(
            part,
            f"waits for {part.minimum} pods but has {part.replicas}, so it will stay Pending",
            fix,
            severity=error_if(is_whole),
        )


@rule("gang-min-partial", WARNING, gangs, *SCHEDULERS, NATIVE_GANGS)
def partial_minimum(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Ranks that start without the rest hold their nodes, and most frameworks only wait.

    Fix: make the gang's minimum all of its pods that are made at once, unless the job can work
    without the others.
    """
    if gang.is_elastic:
        return
    known(gang.is_grouped)  # Marks that are not known yet may set another minimum.
    operator = operator_facts(gang.operator)
    for part in by_group(gang):
        due = part.replicas if part is not gang else operator.due_minimum(gang)
        if not due or (starting := sum(role.minimum for role in part.roles)) >= due:
            continue
        if part is not gang or not operator.derives_minimum:
            due = min(due, _at_once(part))
        if starting >= due:
            continue
        if (fix := scheduler_facts(gang.family).whole_minimum_fix(gang)) is None:
            fix = f"raise {_minimum_key(part)} to {due}"
        problem = f"starts with {starting} of its {part.replicas} pods"
        if gang.family:
            problem += ", and only those are checked against the quota"
        yield gang_fault(part, problem, f"{fix}, unless the job can work without the others")


@rule("gang-pod-launches-node", ERROR, gangs, KARPENTER)
def launches_node(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter launches nothing for a pod that names its node, or claims devices through DRA. A
    warning where other nodes may exist.

    Fix: remove nodeName, and ask for devices in resources.
    """
    fixes = {"nodeName": "remove it", "resourceClaims": f"ask for {GPU} in resources instead"}
    found = [(role, key) for role in gang.roles for key in fixes if role.pod_spec.get(key)]
    for role, key in found[:1] if snapshot.pools else ():
        problem = f"{role.name} has {key}, so no node will be launched for it"
        severity = error_if(Complete.PLATFORM in snapshot.complete)
        yield gang_fault(gang, problem, fixes[key], ("spec", key), (), severity, role)


@rule(
    "gang-priority-exists",
    WARNING,
    when(lambda snapshot: snapshot.complete or snapshot.priority_classes, gangs),
    KUBERNETES,
)
def priority_exists(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A pod with an unknown priority class is refused, while its admitted gang holds the quota.

    Fix: correct the name, or create the class.
    """
    named = {gang.priority_class, *(role.pod_spec.get("priorityClassName") for role in gang.roles)}
    named -= {
        None,
        "",
        *SYSTEM_CLASSES,
        *scheduler_facts(gang.family).built_in_priorities,
    }
    for name in sorted(map(str, named - snapshot.priority_classes)) if named else ():
        classes = sorted(snapshot.priority_classes)
        if snapshot.complete or nearest(name, classes, 0.8):
            yield gang_fault(
                gang,
                f"has the priority class {name}, which is not the platform's; unless the cluster "
                "has it, the gang will hold its quota and never start",
                suggest(name, classes),
            )


@rule("gang-no-depends-on", ERROR, gangs_and_runtimes, INTEGRATIONS, NATIVE_GANGS, decides_fit=True)
def depends_on(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A role with dependsOn, or an MPI launcher under WaitForWorkersReady, gets its pods only once
    others run, and those wait for the whole gang. A warning for Trainer off Volcano, where that
    was not run.

    Fix: let all pods be made at once, or lower the minimum to those that are.
    """
    for part in by_group(gang):
        if not (later := _late_roles(part)):
            continue
        if not (at_once := _at_once(part)) < part.minimum <= part.replicas:
            continue
        role = later[0]
        fix, path = operator_facts(gang.operator).late_role_fix(role)
        problem = (
            f"waits for {part.minimum} pods, but only {at_once} exist until {role.name} may start"
        )
        if role.entry:
            problem = f"has a group that waits for {role.name}, which waits for the others to run"
        severity = scheduler_facts(gang.family).severity_of_late_roles(gang)
        yield template_fault(part, role, f"{problem}, so it will stay Pending", fix, path, severity)


@rule("gang-efa-requested", WARNING, gangs, KARPENTER)
def efa_requested(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A pod gets an EFA device only if it requests one. Without it NCCL falls back to TCP.

    Fix: request vpc.amazonaws.com/efa in each rank.
    """
    asking = [role for role in gang.roles if attempt(_asks_for_efa, role) is True]
    if not asking or gang.replicas < 2:
        return
    ranks = [role for role in gang.active_roles if any(map(is_device, role.requests))]
    for role in [r for r in ranks or asking if EFA not in r.requests and r.name != "Launcher"][:1]:
        problem = f"is set up for EFA, but {role.name} requests no {EFA}, so it will use TCP"
        fix = f"add {EFA} to its requests and limits"
        yield gang_fault(gang, problem, fix, ("spec", "containers"), role=role)


def _late_roles(gang: Gang) -> list[Role]:
    """Those for which its scheduler would wait in vain. The gate keeps room for a marked gang's."""
    later = [role for role in gang.active_roles if role.starts_later]
    if not (later and gang.is_grouped) or is_marked(gang):
        return []
    return later if scheduler_facts(gang.family).severity_of_late_roles(gang) else []


def _at_once(gang: Gang) -> int:
    """The largest minimum with which it can start."""
    return gang.replicas - sum(role.replicas for role in _late_roles(gang))


def _minimum_key(gang: Gang) -> str:
    for group in native_groups(gang):
        return f"minCount in {group.reference.kind[1]}/{group.reference.name}"
    if own := scheduler_facts(gang.family).minimum_key(gang):
        return own
    if gang.group and not gang.operator_groups:
        return f"minMember in PodGroup/{gang.group}"
    keys = (family.minimum_annotation for family in reversed(families()))
    return next((key for key in keys if key and key in gang.entry.annotations), "minAvailable")


def _asks_for_efa(role: Role) -> bool:
    for container in role.pod_spec["containers"]:
        for variable in container.get("env") or ():
            if (
                variable.get("name") == "FI_PROVIDER"
                and str(variable.get("value")).lower() == "efa"
            ):
                return True
        for word in (*(container.get("command") or ()), *(container.get("args") or ())):
            if isinstance(word, str) and "FI_PROVIDER=efa" in word:
                return True
    return False
