"""The webhook's changes, as MutatingAdmissionPolicies, which cannot be down."""

from collections.abc import Iterable, Iterator, Sequence

from pulumi_batchml.core.cel import literal, selected_pool
from pulumi_batchml.core.kube.objects import ADMISSION_V1, Manifest, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds, Hook

_HAS_REQUESTS = (
    "[object.spec.containers, object.spec.?initContainers.orValue([])].exists(l, l.exists(c, "
    "dyn(c).?resources.?requests.orValue({}).exists(k, string(dyn(c).resources.requests[k]) != '0')"
    "))"
)
_SMALLEST_REQUEST = (
    "Object{spec: Object.spec{containers: [Object.spec.containers{"
    "name: object.spec.containers[0].name, "
    "resources: Object.spec.containers.resources{requests: {'cpu': '1m'}}}]}}"
)
_HAS_NODE = "object.spec.?nodeName.orValue('') != ''"
_OUR_GATES_PLACE = (
    f"object.spec.?schedulingGates.orValue([]).map(g, g.name).indexOf('{labels.QUOTA_GATE}')"
)
_WITHOUT_OUR_GATE = (
    f"[{_OUR_GATES_PLACE}].filter(i, i >= 0)"
    ".map(i, JSONPatch{op: 'remove', path: '/spec/schedulingGates/' + string(i)})"
)


def mutating_policies(
    needs: GuardNeeds,
    gang_labels: Sequence[str] = (),
    adopted: Sequence[str] = (),
    has_room: bool = False,
) -> list[Manifest]:
    policies = []
    for hook in needs.hooks(gang_labels, adopted, has_room):
        if needs.status_hook and hook.name == needs.status_hook.name:
            policies += _policy(hook, map(_applied, needs.status_hook.mutations))
        else:
            policies += _policy(hook, _protect(needs.queue_gate if hook.gates else None))
    return policies


def _protect(queue_gate: str | None) -> Iterator[Manifest]:
    def annotated(key: str) -> str:
        return f"metadata: Object.metadata{{annotations: {{{literal(key)}: 'true'}}}}"

    yield _applied(f"Object{{{annotated(labels.DO_NOT_DISRUPT)}}}")
    yield _applied(f"{_HAS_REQUESTS} ? Object{{}} : {_SMALLEST_REQUEST}")
    if queue_gate != labels.QUOTA_GATE:
        yield {"patchType": "JSONPatch", "jsonPatch": {"expression": _WITHOUT_OUR_GATE}}
    if queue_gate:
        gates = f"[Object.spec.schedulingGates{{name: {literal(queue_gate)}}}]"
        gated, is_spared = f"spec: Object.spec{{schedulingGates: {gates}}}", _HAS_NODE
        if queue_gate == labels.QUOTA_GATE:
            is_spared += f" || {selected_pool('object.spec')} == ''"
        else:
            gated = f"{annotated(queue_gate)}, {gated}"
        yield _applied(f"{is_spared} ? Object{{}} : Object{{{gated}}}")


def _applied(change: str) -> Manifest:
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": change}}


def _policy(hook: Hook, changes: Iterable[Manifest]) -> list[Manifest]:
    name = f"{labels.GUARD}-{hook.name}"
    spec = {
        "failurePolicy": "Ignore",
        "reinvocationPolicy": hook.reinvocation,
        "matchConstraints": {
            "namespaceSelector": hook.namespace_selector,
            "resourceRules": hook.rules,
        },
        "matchConditions": hook.match_conditions,
        "mutations": list(changes),
    }
    return [
        manifest(ADMISSION_V1, "MutatingAdmissionPolicy", name, spec=spec),
        manifest(ADMISSION_V1, "MutatingAdmissionPolicyBinding", name, spec={"policyName": name}),
    ]
