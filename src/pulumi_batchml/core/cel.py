"""Building ValidatingAdmissionPolicies."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import ADMISSION_V1, Manifest, manifest
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.model import labels

Targets = Mapping[str, Sequence[str]]
"""Resources by API group."""

POD_MAKERS: Targets = {
    "": ["pods"],
    "apps": ["deployments", "statefulsets"],
    "batch": ["jobs", "cronjobs"],
}
POD_TEMPLATE = (
    "request.kind.kind == 'Pod' ? dyn(object) : "
    "request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : "
    "dyn(object).spec.template"
)
# By the user and not the owner reference, which anyone can write.
BY_DAEMON_SET = (
    "request.userInfo.username in "
    "['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']"
)
# Other updates must pass, or an object made before a rule could never lose its finalizers.
_CHANGES_PLACEMENT = (
    "oldObject == null || (request.kind.kind == 'Pod' ? "
    "dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations : "
    "dyn(object).?spec != dyn(oldObject).?spec)"
)


@dataclass(frozen=True)
class Check:
    """What must hold, and what to say when it does not. `{...}` in the message is CEL."""

    holds: str
    message: str
    reason: str = "Forbidden"


def literal(value: str | Iterable[str]) -> str:
    """Text, or a list of texts, as CEL data that cannot be read as code."""
    return json.dumps(value if isinstance(value, str) else list(value), ensure_ascii=False)


def job_targets(kinds: Iterable[JobKind]) -> Targets:
    targets: dict[str, list[str]] = {}
    for kind in kinds:
        targets.setdefault(kind.group, []).append(kind.plural)
    return targets


def by_kind(kinds: Sequence[JobKind], expressions: Iterable[str]) -> str:
    """One expression that stands for each kind's own."""
    *others, (_, last) = zip(kinds, expressions, strict=True)
    branches = (f"request.kind.kind == {literal(k.kind)} ? dyn({cel}) : " for k, cel in others)
    return "".join(branches) + f"dyn({last})"


def pod_annotation(key: str) -> str:
    """Of `variables.template`."""
    return f"variables.template.?metadata.?annotations[?{literal(key)}].orValue('')"


def selected_pool(pod: str) -> str:
    return f"{pod}.?nodeSelector[?'{labels.POOL}'].orValue('')"


def container_gpus(container: str, section: str) -> str:
    amount = f"{container}.?resources.?{section}[?'{GPU}'].orValue(0)"
    return f"quantity(string(dyn({amount}))).asInteger()"


def pod_gpus(pod: str) -> str:
    each = f"[{container_gpus('c', 'limits')}, {container_gpus('c', 'requests')}].max()"
    return f"([0] + {pod}.?containers.orValue([]).map(c, {each})).sum()"


def pod_cpus(pod: str) -> str:
    each = "quantity(string(dyn(c.?resources.?requests[?'cpu'].orValue(0)))).asApproximateFloat()"
    return f"([0.0] + {pod}.?containers.orValue([]).map(c, {each})).sum()"


def policy(
    name: str,
    targets: Targets,
    *,
    in_teams: bool | None,
    variables: Mapping[str, str],
    checks: Sequence[Check],
    action: str = "Deny",
    operations: Sequence[str] = ("CREATE", "UPDATE"),
    when: str | None = None,
) -> list[Manifest]:
    """A policy and its binding, for the teams' namespaces, for all the others, or (None) for any.

    It judges the requests for which `when` holds, or else those that change a placement.
    """
    name = f"batchml-{name}"
    scope = {"key": labels.TEAM, "operator": "Exists" if in_teams else "DoesNotExist"}
    rules = [
        {"apiGroups": [group], "apiVersions": ["*"], "operations": operations, "resources": names}
        for group, names in targets.items()
    ]
    spec = {
        # A fault in one of our expressions must never block someone else's workload.
        "failurePolicy": "Ignore" if in_teams is False else "Fail",
        "matchConstraints": {
            "namespaceSelector": None if in_teams is None else {"matchExpressions": [scope]},
            "resourceRules": rules,
        },
        "matchConditions": [
            {
                "name": "applies" if when else "changes-placement",
                "expression": when or _CHANGES_PLACEMENT,
            }
        ],
        "variables": [{"name": key, "expression": cel} for key, cel in variables.items()] or None,
        "validations": [
            {"expression": c.holds, "messageExpression": _text(c.message), "reason": c.reason}
            for c in checks
        ],
    }
    binding = {"policyName": name, "validationActions": [action]}
    return [
        manifest(ADMISSION_V1, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(ADMISSION_V1, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _text(message: str) -> str:
    pieces = re.split(r"\{(.*?)\}", message)
    return " + ".join(
        f"string({piece})" if index % 2 else literal(piece)
        for index, piece in enumerate(pieces)
        if piece
    )
