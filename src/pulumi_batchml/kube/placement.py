"""Whether a pod's selectors and tolerations let it onto a node."""

from collections.abc import Iterable, Mapping
from typing import Any

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

PossibleLabels = Mapping[str, frozenset[str] | None]
"""The values that each label of a future node may take. None: present, with any value."""

Expression = Mapping[str, Any]


def tolerates(pod_spec: Mapping[str, Any], taint: Mapping[str, Any]) -> bool:
    if taint.get("effect") == "PreferNoSchedule":
        return True
    return any(
        toleration.get("key") in (None, "", taint.get("key"))
        and toleration.get("effect") in (None, "", taint.get("effect"))
        and (
            toleration.get("operator") == "Exists"
            or (toleration.get("value") or "") == (taint.get("value") or "")
        )
        for toleration in pod_spec.get("tolerations") or ()
    )


def can_match(expression: Expression, labels: PossibleLabels) -> bool:
    """Whether some node with those labels satisfies the expression."""
    operator, wanted = expression.get("operator"), set(map(str, expression.get("values") or ()))
    if expression["key"] not in labels:
        return operator in ("NotIn", "DoesNotExist")
    values = labels[expression["key"]]
    if values is None or operator in ("Exists", "DoesNotExist"):
        return operator != "DoesNotExist"
    if operator == "In":
        return bool(values & wanted)
    if operator == "NotIn":
        return bool(values - wanted)
    bounds, numbers = _integers(wanted), _integers(values)
    if not bounds or not numbers:
        return False
    if operator == "Gt":
        return max(numbers) > bounds[0]
    return operator == "Lt" and min(numbers) < bounds[0]


def unmet_requirement(pod_spec: Mapping[str, Any], labels: PossibleLabels) -> str | None:
    """The node selector or required affinity that such a node cannot meet, in words."""
    for key, value in (pod_spec.get("nodeSelector") or {}).items():
        if not can_match({"key": key, "operator": "In", "values": [value]}, labels):
            return f"{key}={value}"
    required = _required(pod_spec, "nodeAffinity") or {}
    unmet = [
        [item for item in term.get("matchExpressions") or () if not can_match(item, labels)]
        for term in required.get("nodeSelectorTerms") or ()
    ]
    if unmet and all(unmet):
        first = unmet[0][0]
        values = ", ".join(map(str, first.get("values") or ()))
        return f"{first['key']} {first.get('operator')} {values}".rstrip()
    return None


def exclusive_claims(template: Mapping[str, Any], labels: Mapping[str, str]) -> frozenset[str]:
    """What the pod holds alone on its node: host ports, and anti-affinity to its own kind."""
    pod_spec = template["spec"]
    port_key = "containerPort" if pod_spec.get("hostNetwork") else "hostPort"
    claims = {
        f"port {port[port_key]}/{port.get('protocol') or 'TCP'}"
        for container in pod_spec["containers"]
        for port in container.get("ports") or ()
        if port.get(port_key)
    }
    own = {key: frozenset([str(value)]) for key, value in labels.items()}
    for term in _required(pod_spec, "podAntiAffinity") or ():
        selector = term.get("labelSelector")
        if selector is None or term.get("topologyKey") != HOSTNAME:
            continue
        expressions = list(selector.get("matchExpressions") or ()) + [
            {"key": key, "operator": "In", "values": [value]}
            for key, value in (selector.get("matchLabels") or {}).items()
        ]
        if all(can_match(expression, own) for expression in expressions):
            claims.add(f"apart {expressions}")
    return frozenset(claims)


def _required(pod_spec: Mapping[str, Any], kind: str) -> Any:
    affinity = (pod_spec.get("affinity") or {}).get(kind) or {}
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution")


def _integers(texts: Iterable[str]) -> list[int]:
    return [int(text) for text in texts if text.removeprefix("-").isdecimal()]
