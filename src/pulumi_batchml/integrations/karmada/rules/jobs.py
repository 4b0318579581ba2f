"""Rules about what happens to a job once Karmada carries it."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.operator_facts import operator_facts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault
from pulumi_batchml.core.jobs.federation import self_deletions
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.karmada import analysis as karmada
from pulumi_batchml.integrations.karmada.analysis import (
    COMPONENTS_GATE,
    KARMADA,
    Propagation,
    components_are_on,
    control_plane,
    operations,
    policies,
    propagations,
)
from pulumi_batchml.integrations.karmada.detect import KARMADA_MANAGER

INTERPRETER_MISSING = "karmada-interpreter-missing"

_MAX_COMPONENT_NAME = 32
_REFERENCES = {
    "ConfigMap": (
        ("configMap", "name"),
        ("configMapRef", "name"),
        ("valueFrom", "configMapKeyRef", "name"),
    ),
    "Secret": (
        ("secret", "secretName"),
        ("secretRef", "name"),
        ("valueFrom", "secretKeyRef", "name"),
    ),
}


@rule(INTERPRETER_MISSING, WARNING, propagations, KARMADA)
def interpreter_missing(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """For a kind that it has no interpreter for, Karmada returns no status and always reports
    health. Its MPIJob interpreter is only for v2beta1.

    Fix: add a ResourceInterpreterCustomization.
    """
    if karmada.AGGREGATION not in operations(policy.target, snapshot):
        version, kind = policy.target
        problem = (
            f"carries {kind} of {version}, for which no interpreter is built in or in the input, "
            "so no status comes back"
        )
        fix = (
            "add a ResourceInterpreterCustomization with statusAggregation and healthInterpretation"
        )
        yield fault(policy.entry, problem, fix, ("spec", "resourceSelectors"), policy.jobs)


@rule("karmada-components-gate-off", WARNING, propagations, KARMADA)
def components_gate_off(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Most gang kinds are sized only by their components, which need a gate that is off. Without it
    a job has no size, and goes to the first cluster by name.

    Fix: turn MultiplePodTemplatesScheduling on, in the controller manager, scheduler and webhook.
    """
    known = operations(policy.target, snapshot)
    if karmada.COMPONENTS in known and karmada.REPLICAS not in known:
        off = [c for c in control_plane(snapshot) if not c.gate(COMPONENTS_GATE, False)]
        for controller in off[:1]:
            problem = (
                f"has the gate {COMPONENTS_GATE} off, so gangs have no size and capacity is ignored"
            )
            fix = "turn it on in karmada-controller-manager, karmada-scheduler and karmada-webhook"
            related = [*(other.entry for other in off), policy.entry, *policy.jobs]
            yield fault(controller.entry, problem, fix, controller.path, related)


@rule("karmada-deps-not-propagated", WARNING, propagations, KARMADA, unless=(INTERPRETER_MISSING,))
def deps_not_propagated(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """A job's ConfigMaps and Secrets follow it only with propagateDeps, a gate that the chart turns
    off, and an interpreter that lists them.

    Fix: supply all three, or propagate those objects by a policy of their own.
    """
    manager = snapshot.around.operator(KARMADA_MANAGER)
    holder, path = policy.entry, ("spec", "propagateDeps")
    if not policy.at("propagateDeps"):
        why, fix = "lacks propagateDeps", "set spec.propagateDeps to true"
    elif manager and not manager.gate("PropagateDeps", True):
        holder, why, fix = manager.entry, "has the gate PropagateDeps off", "turn it on"
    elif karmada.DEPENDENCIES not in operations(policy.target, snapshot):
        why = f"carries {policy.target[1]}, for which no interpreter lists dependencies"
        fix = "add a ResourceInterpreterCustomization with dependencyInterpretation"
    else:
        return
    carried = snapshot.once(_selected)
    needy = [
        g.entry
        for g in policy.gangs
        if any(not {(k, n), (k, None)} & carried for k, n in _mounted(g))
    ]
    if needy:
        problem = f"{why}, so jobs arrive without their ConfigMaps and Secrets and cannot start"
        yield fault(holder, problem, fix, path, [policy.entry, *needy])


@rule("karmada-ttl-reruns", WARNING, propagations, KARMADA)
def ttl_reruns(policy: Propagation, _: Snapshot) -> Iterator[Fault]:
    """Karmada makes again whatever is deleted on a member, even a job that has succeeded. It strips
    the TTL only from kinds named Job.

    Fix: remove the TTL, and delete finished jobs on the control plane.
    """
    for gang in policy.gangs if policy.target[1] != "Job" else ():
        for path in list(self_deletions(gang.entry.value))[:1]:
            problem = (
                "deletes itself on its member when it ends, so Karmada runs it again and again"
            )
            yield gang_fault(gang, problem, f"remove {path[-1]}", path, [policy.entry])


@rule("karmada-autoscaler-retain", WARNING, propagations, KARMADA)
def autoscaler_retain(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """Karmada reverts changes that are made on a member, and so those of its autoscalers.

    Fix: add a retention script that keeps the member's replicas.
    """
    if karmada.RETENTION in operations(policy.target, snapshot):
        return
    for gang in policy.gangs:
        if operator_facts(gang.operator).scales_in_the_job and gang.can_grow:
            problem = "is scaled on its member, and Karmada undoes that within a second"
            fix = f"add a ResourceInterpreterCustomization for {gang.kind} with retention"
            yield gang_fault(gang, problem, fix, related=[policy.entry])


@rule("karmada-component-name", ERROR, propagations, KARMADA)
def component_name(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """With components on, each Ray group or Volcano task is one, and a name of more than 32
    characters gets the job's binding refused.

    Fix: shorten the name.
    """
    is_on = components_are_on(snapshot)
    if is_on is False or karmada.COMPONENTS not in operations(policy.target, snapshot):
        return
    for gang in policy.gangs:
        for role in [role for role in gang.roles if len(role.name) > _MAX_COMPONENT_NAME][:1]:
            problem = (
                f"has the role {role.name}, too long a name for a Karmada component, so it is "
                "never placed"
            )
            fix = f"shorten it to {_MAX_COMPONENT_NAME} characters"
            yield gang_fault(
                gang, problem, fix, role.path[:-1], [policy.entry], error_if(bool(is_on))
            )


def _selected(snapshot: Snapshot) -> set[tuple[str, str | None]]:
    selectors = (
        s
        for policy in snapshot.once(policies)
        for s in policy.at("spec", "resourceSelectors") or ()
    )
    return {(selector.get("kind"), selector.get("name")) for selector in selectors}


def _mounted(gang: Gang) -> Iterator[tuple[str, str]]:
    for role in gang.roles:
        pod = role.pod_spec
        holders = [*(pod.get("volumes") or ())]
        for container in [*pod["containers"], *(pod.get("initContainers") or ())]:
            holders += [*(container.get("env") or ()), *(container.get("envFrom") or ())]
        for kind, paths in _REFERENCES.items():
            names = (dig(holder, *path) for holder in holders for path in paths)
            yield from ((kind, str(name)) for name in names if name is not None)
