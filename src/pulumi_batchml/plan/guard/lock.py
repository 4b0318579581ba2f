"""The lock: an object that depends on every part, so that Pulumi must get past it first.

An update changes its list before it deletes anything, and a destroy deletes it before the rest.
Admission refuses either while a pod uses a part that would go.
"""

from collections.abc import Iterable, Sequence

from pulumi_batchml.core.cel import Check, literal, policy, selected_pool
from pulumi_batchml.core.kube.objects import Manifest, manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.lock import SEPARATOR, Used, as_lines
from pulumi_batchml.core.model.plan import Stages

UNLOCK = (
    f"kubectl annotate --overwrite -n {labels.SYSTEM_NAMESPACE} configmap {labels.LOCK} "
    f"{labels.LOCKED}=false"
)
_LONGEST_LIST = 3000  # The API server drops a message of over 5 KiB.


def render_lock(parts: Iterable[Used], teams: Sequence[str], is_locked: bool) -> Stages:
    # Annotations, since some providers replace a ConfigMap whose data changes.
    notes = {labels.PARTS: as_lines(parts), labels.LOCKED: str(is_locked).lower()}
    lock = manifest(
        "v1", "ConfigMap", labels.LOCK, namespace=labels.SYSTEM_NAMESPACE, annotations=notes
    )
    refusal, binding = _policy()
    return (refusal, *(_for_team(binding, team) for team in teams)), (lock,)


def _for_team(binding: Manifest, team: str) -> Manifest:
    """The policy is judged once for each of the team's pods, so it needs no controller."""
    pods = {"namespace": team, "selector": {}, "parameterNotFoundAction": "Allow"}
    patch = {"metadata": {"name": f"{name_of(binding)}-{team}"}, "spec": {"paramRef": pods}}
    bound: Manifest = merge_patch(binding, patch)
    return bound


def _policy() -> list[Manifest]:
    def note(obj: str, key: str) -> str:
        return f"{obj}.metadata.?annotations[?'{key}'].orValue('')"

    def lines(obj: str, key: str) -> str:
        return f"{note(obj, key)}.split('\\n')"

    fields = f"l.split({literal(SEPARATOR)})"
    is_used = (
        "f[1] in ['', string(params.metadata.namespace)] && f[2] in ['', variables.pool] && "
        "(f[3] == '' || params.metadata.?labels[?f[3]].hasValue())"
    )
    owner = "params.metadata.?ownerReferences[?0]"
    variables = {
        "staying": f"object == null ? [''] : {lines('object', labels.PARTS)}",
        "going": f"{lines('oldObject', labels.PARTS)}.filter(l, !(l in variables.staying))"
        f".map(l, {fields}).filter(f, size(f) >= {len(Used._fields)})",
        "names": "variables.going.map(f, f[0])",
        "pool": f"string({selected_pool('params.spec')})",
        "missed": f"variables.going.filter(f, {is_used}).map(f, f[0])",
        "job": f"{owner}.?kind.orValue('Pod') + ' ' + params.metadata.namespace + '/' + "
        f"{owner}.?name.orValue(params.metadata.name)",
        # A refusal tells of one pod only. The reconciler has listed the other jobs.
        "others": f"{lines('oldObject', labels.USERS)}.map(l, {fields})"
        ".filter(f, f[0] != variables.job && f.exists(w, w in variables.names))"
        ".map(f, ', ' + f[0]).join('')",
    }
    others = f"variables.others.substring(0, [size(variables.others), {_LONGEST_LIST}].min())"
    check = Check(
        "variables.pool == '' || has(params.metadata.deletionTimestamp) || "
        "params.status.phase in ['Succeeded', 'Failed'] || size(variables.missed) == 0",
        "This would take {object == null ? 'the platform' : variables.missed[0]} from running "
        f"jobs: {{variables.job}}{{{others}}}. Nothing was deleted. Fix: let them end, or delete "
        f"them. To go on anyway: {UNLOCK}",
        reason="Invalid",  # A preview takes Forbidden for a lack of rights, and passes.
    )
    is_on = {obj: f"{note(obj, labels.LOCKED)} != 'false'" for obj in ("object", "oldObject")}
    is_changed = f"{note('object', labels.PARTS)} != {note('oldObject', labels.PARTS)}"
    refusal, binding = policy(
        "lock",
        {"": ["configmaps"]},
        in_teams=None,
        variables=variables,
        checks=[check],
        operations=("UPDATE", "DELETE"),
        when=f"{is_on['oldObject']} && (object == null || {is_on['object']} && {is_changed})",
    )
    refusal["spec"]["paramKind"] = {"apiVersion": "v1", "kind": "Pod"}
    scope = refusal["spec"]["matchConstraints"]
    scope["resourceRules"][0]["resourceNames"] = [labels.LOCK]
    scope["namespaceSelector"] = {
        "matchLabels": {"kubernetes.io/metadata.name": labels.SYSTEM_NAMESPACE}
    }
    return [refusal, binding]
