"""Whether a pod's selectors and tolerations let it onto a node."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


@dataclass(frozen=True)
class AnyBut:
    """Every value except these."""

    excluded: frozenset[str]


Values = frozenset[str] | AnyBut | None
"""The values that a label of a future node may take. None: any."""

PossibleLabels = Mapping[str, Values]
Expression = Mapping[str, Any]
PodSpec = Mapping[str, Any]

_NOTHING: frozenset[str] = frozenset()
# Karpenter's requirements also take the last two.
_COMPARISONS = {"Gt": int.__gt__, "Lt": int.__lt__, "Gte": int.__ge__, "Lte": int.__le__}

_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_REQUIREMENT = (
    r" *(?P<not>!)?(?P<key>[\w./-]+)"
    r"(?: *(?P<sign>==?|!=) *(?P<value>[\w.-]*)| +(?P<set>in|notin) *\((?P<values>[^)]*)\))? *"
)


def tolerates(pod_spec: PodSpec, taint: Mapping[str, Any]) -> bool:
    if taint.get("effect") == "PreferNoSchedule":
        return True
    return any(
        toleration.get("key") in (None, "", taint.get("key"))
        and toleration.get("effect") in (None, "", taint.get("effect"))
        and (
            toleration.get("operator") == "Exists"
            or label_text(toleration.get("value")) == label_text(taint.get("value"))
        )
        for toleration in pod_spec.get("tolerations") or ()
    )


def label_text(value: object) -> str:
    """A label's value, whether or not it was quoted."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def narrowed(values: Values, expression: Expression) -> Values:
    """Those of a present label's values that satisfy the expression."""
    operator = expression.get("operator")
    named = frozenset(map(label_text, expression.get("values") or ()))
    if operator == "Exists":
        return values
    if not isinstance(values, frozenset):
        excluded = values.excluded if values else _NOTHING
        if operator in ("In", "NotIn"):
            return named - excluded if operator == "In" else AnyBut(excluded | named)
        return values if operator in _COMPARISONS else _NOTHING
    if operator in ("In", "NotIn"):
        return values & named if operator == "In" else values - named
    if operator not in _COMPARISONS or not (bounds := _integers(named)):
        return _NOTHING
    holds = _COMPARISONS[operator]
    return frozenset(v for v in values if any(holds(n, bounds[0]) for n in _integers([v])))


def can_match(expression: Expression, labels: PossibleLabels) -> bool:
    """Whether some node with those labels satisfies the expression."""
    return first_unmet([expression], labels) is None


def first_unmet(term: Iterable[Expression], labels: PossibleLabels) -> Expression | None:
    """The expression that no such node satisfies together with those before it."""
    left: dict[str, Values] = {}
    for expression in term:
        key = expression["key"]
        if key in labels:
            left[key] = narrowed(left[key] if key in left else labels[key], expression)
            if left[key] == _NOTHING:
                return expression
        elif expression.get("operator") not in ("NotIn", "DoesNotExist"):
            return expression
    return None


def node_terms(pod_spec: PodSpec) -> list[list[Expression]]:
    """The pod's selector and required affinity: a node must meet every part of one term."""
    selected = _equalities(pod_spec.get("nodeSelector"))
    terms = (_required(pod_spec, "nodeAffinity") or {}).get("nodeSelectorTerms") or [{}]
    return [[*selected, *(term.get("matchExpressions") or ())] for term in terms]


def unmet_term(terms: Sequence[Sequence[Expression]], labels: PossibleLabels) -> Expression | None:
    unmet = [first_unmet(term, labels) for term in terms]
    return unmet[0] if all(unmet) else None


def unmet_requirement(pod_spec: PodSpec, labels: PossibleLabels) -> str | None:
    """The node selector or required affinity that such a node cannot meet, in words."""
    if (unmet := unmet_term(node_terms(pod_spec), labels)) is None:
        return None
    values = [label_text(value) for value in unmet.get("values") or ()]
    if unmet.get("operator") == "In" and len(values) == 1:
        return f"{unmet['key']}={values[0]}"
    return f"{unmet['key']} {unmet.get('operator')} {', '.join(values)}".rstrip()


def values_allowed(
    terms: Iterable[Sequence[Expression]], labels: PossibleLabels, key: str
) -> frozenset[str] | None:
    """What the label can be on such a node, where the pod runs. None: they cannot be listed."""
    allowed = _NOTHING
    for term in terms:
        if first_unmet(term, labels) is None:
            values = labels[key]
            for expression in term:
                values = narrowed(values, expression) if expression["key"] == key else values
            if not isinstance(values, frozenset):
                return None
            allowed |= values
    return allowed


def selects(selector: Mapping[str, Any] | None, labels: Mapping[str, Any] | None) -> bool:
    """Whether a label selector takes an object with these labels. An empty one takes all."""
    expressions = _expressions(selector or {})
    keys = {expression["key"] for expression in expressions}
    own = {key: frozenset([label_text(v)]) for key, v in (labels or {}).items() if key in keys}
    return first_unmet(expressions, own) is None


def selector_in(text: str) -> Mapping[str, Any] | None:
    """From a command line's form, such as `a=b,c in (d,e),!f`. None if it is none."""
    expressions = []
    for part in re.split(r",(?![^(]*\))", text):
        if not (match := re.fullmatch(_REQUIREMENT, part)):
            return None
        sign = match["sign"] or match["set"]
        operator = _OPERATORS[sign] if sign else "DoesNotExist" if match["not"] else "Exists"
        values = [one.strip() for one in (match["value"] or match["values"] or "").split(",")]
        expressions.append({"key": match["key"], "operator": operator, "values": values})
    return {"matchExpressions": expressions}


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
    for term in _required(pod_spec, "podAntiAffinity") or ():
        selector = term.get("labelSelector")
        if (
            selector is not None
            and term.get("topologyKey") == HOSTNAME
            and selects(selector, labels)
        ):
            claims.add(f"apart {_expressions(selector)}")
    return frozenset(claims)


def keeps_to_one_zone(pod_spec: PodSpec) -> bool:
    """Whether required pod affinity draws the pod to the zone of other pods."""
    keys = (ZONE, "topology.k8s.aws/zone-id", HOSTNAME)
    return any(term.get("topologyKey") in keys for term in _required(pod_spec, "podAffinity") or ())


def own_terms(pod_spec: PodSpec, kind: str, labels: Mapping[str, Any]) -> set[str]:
    """Where required `podAffinity` or `podAntiAffinity` selects pods with these labels."""
    terms = _required(pod_spec, kind) or ()
    selecting = (term for term in terms if term.get("labelSelector") is not None)
    return {str(t.get("topologyKey")) for t in selecting if selects(t["labelSelector"], labels)}


def _expressions(selector: Mapping[str, Any]) -> list[Expression]:
    return [*(selector.get("matchExpressions") or ()), *_equalities(selector.get("matchLabels"))]


def _equalities(labels: Mapping[str, Any] | None) -> list[Expression]:
    return [{"key": key, "operator": "In", "values": [v]} for key, v in (labels or {}).items()]


def _required(pod_spec: PodSpec, kind: str) -> Any:
    affinity = (pod_spec.get("affinity") or {}).get(kind) or {}
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution")


def _integers(texts: Iterable[str]) -> list[int]:
    return sorted(int(t) for t in texts if t.removeprefix("-").isdecimal() and len(t) < 20)
