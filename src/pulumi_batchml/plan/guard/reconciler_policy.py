"""What the reconciler may change. RBAC cannot tell our nodes from others, nor one field from
another, and this holds even if someone widens its roles."""

from collections.abc import Sequence

from pulumi_batchml.core.cel import Check, literal, policy, selected_pool
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds

_OLD, _NEW = "dyn(oldObject)", "dyn(object)"
_IN_TEAM = f"namespaceObject.metadata.?labels[?'{labels.TEAM}'].hasValue()"
_AT_HOME = f"request.namespace == '{labels.SYSTEM_NAMESPACE}'"
_IS_OURS = f"oldObject.metadata.?labels[?'{labels.POOL}'].hasValue()"


def confinement(user: str, needs: GuardNeeds) -> list[Manifest]:
    lock = (labels.PARTS, labels.LOCKED, labels.COMMON, labels.INDEX)
    its_own = {"ConfigMap": labels.GATE_NOTES, "Lease": labels.RECONCILER}
    allowed: list[tuple[str, str, Sequence[str]]] = [
        ("Node", "UPDATE", [_IS_OURS, _same("metadata.?labels"), _same("?spec.?taints")]),
        ("NodeClaim", "UPDATE DELETE", [_IS_OURS]),
        (
            "ConfigMap",
            "UPDATE",
            [_named(labels.LOCK), *(_same(f"metadata.?annotations[?'{key}']") for key in lock)],
        ),
        *((kind, "CREATE UPDATE", [_named(name)]) for kind, name in its_own.items()),
    ]
    if needs.has_quota_gate:
        on_pool = [_IN_TEAM, f"{selected_pool(f'{_OLD}.spec')} != ''"]
        kept = map(_same, ("metadata.?labels", "metadata.?ownerReferences", "?spec"))
        allowed += [
            (
                "Pod",
                "DELETE",
                [*on_pool, f"{_OLD}.spec.schedulerName == {literal(needs.scheduler_name)}"],
            ),
            ("Pod", "UPDATE", [*on_pool, *_lifting(needs)]),
            ("PodGroup", "UPDATE", [_IN_TEAM, *kept]),
        ]
    cases = (
        f"request.kind.kind == '{kind}' && request.operation in {literal(operations.split())} && "
        + " && ".join(conditions)
        for kind, operations, conditions in allowed
    )
    targets = {
        "": ["nodes", "configmaps", "pods", "pods/eviction"],
        "karpenter.sh": ["nodeclaims"],
        "coordination.k8s.io": ["leases"],
    }
    return policy(
        "reconciler",
        {**targets, **needs.group_targets},
        in_teams=None,
        variables={},
        checks=[Check(" || ".join(cases), "This is not the reconciler's to change")],
        operations=("CREATE", "UPDATE", "DELETE"),
        when=f"request.userInfo.username == {literal(user)}",
    )


def _lifting(needs: GuardNeeds) -> list[str]:
    """All but the reason to wait changes only as our gate is lifted, and with an admission.

    That also stops the reconciler of release 0.1.0, which knows no Lease, during an update.
    """
    gates = "%s.spec.?schedulingGates.orValue([])"
    others = f"{gates % _OLD}.filter(g, g.name != '{labels.QUOTA_GATE}')"
    own = needs.reconciler
    waits = f"size({others}) < size({gates % _OLD})"
    if needs.own_gate:  # A pod from before our gate waits there, until it has an admission.
        waits += (
            f" || {others}.exists(g, g.name == {literal(needs.own_gate)}) && "
            f"!oldObject.metadata.?annotations[?'{labels.ADMITTED}'].hasValue()"
        )
    lifts = [
        f"({waits})",
        f"{gates % _NEW} == {others}",
        f"object.metadata.?annotations[?'{labels.ADMITTED}'].hasValue()",
        _same_but("metadata.?annotations", [labels.WAITS, labels.ADMITTED, *own.pod_annotations]),
        _same_but("metadata.?labels", own.pod_labels),
        _same_but("spec.?nodeSelector", [ZONE]),
    ]
    explains = [
        _same_but("metadata.?annotations", [labels.WAITS]),
        *map(_same, ("metadata.?labels", "spec.?nodeSelector", "spec.?schedulingGates")),
    ]
    # Kubernetes lets nothing else of a pod change.
    fields = (
        "containers",
        "?initContainers",
        "?activeDeadlineSeconds",
        "?tolerations",
        "?affinity",
        "?terminationGracePeriodSeconds",
    )
    return [
        *(_same(f"spec.{field}") for field in fields),
        *map(_same, ("metadata.?ownerReferences", "metadata.?finalizers")),
        f"({' && '.join(lifts)} || {' && '.join(explains)})",
    ]


def _named(name: str) -> str:
    return f"{_AT_HOME} && object.metadata.name == '{name}'"


def _same(field: str) -> str:
    return f"{_NEW}.{field} == {_OLD}.{field}"


def _same_but(field: str, keys: Sequence[str]) -> str:
    if not keys:
        return _same(field)
    old, new, free = f"{_OLD}.{field}.orValue({{}})", f"{_NEW}.{field}.orValue({{}})", literal(keys)
    kept = f"{old}.all(k, k in {free} || k in {new} && {new}[k] == {old}[k])"
    return f"{kept} && {new}.all(k, k in {free} || k in {old})"
