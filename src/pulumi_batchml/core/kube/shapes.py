"""Checking the parts of an object that are read, with errors that name the key.

A shape is a type; a tuple of the allowed words; a mapping of keys to shapes; or a list of the one
shape of all its items.
"""

from typing import Any

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, spell
from pulumi_batchml.core.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.core.kube.resources import COUNTED_AS, noun_for
from pulumi_batchml.core.kube.unknown import Unknown, attempt, is_unknown
from pulumi_batchml.errors import InputError, suggest
from pulumi_batchml.messages import Lines

MAX_REPLICAS = 100_000

_TYPE_NAMES = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    int: "a whole number",
    bool: "true or false",
}
_ALWAYS_NEEDED = "key"
_ANY_KEY = "*"

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte")
EXPRESSIONS = [{"key": str, "operator": _OPERATORS, "values": list}]
EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
LABEL_SELECTOR = {"matchLabels": dict, "matchExpressions": EXPRESSIONS}
TEXTS = {_ANY_KEY: str}
METADATA = {"labels": TEXTS, "annotations": TEXTS}
_POD_TERMS = {REQUIRED: [{"labelSelector": LABEL_SELECTOR, "topologyKey": str}]}
PLACEMENT = {
    "nodeSelector": TEXTS,
    "tolerations": [{"operator": ("", "Equal", "Exists", "Gt", "Lt"), "effect": EFFECTS}],
    "affinity": {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": EXPRESSIONS}]}},
        "podAffinity": _POD_TERMS,
        "podAntiAffinity": _POD_TERMS,
    },
}
RESOURCES = {"requests": dict, "limits": dict}
CONTAINERS = [
    {
        "name": str,
        "resources": RESOURCES,
        "ports": [dict],
        "command": list,
        "args": list,
        "env": [{"name": str}],
        "envFrom": [dict],
        "volumeMounts": [dict],
    }
]
POD_TEMPLATE: dict[str, Any] = {
    "metadata": METADATA,
    "spec": {
        "containers": CONTAINERS,
        "initContainers": CONTAINERS,
        "resources": RESOURCES,
        "overhead": dict,
        "priorityClassName": str,
        "schedulerName": str,
        "serviceAccountName": str,
        "volumes": [dict],
        "topologySpreadConstraints": [
            {"maxSkew": int, "minDomains": int, "labelSelector": LABEL_SELECTOR}
        ],
        **PLACEMENT,
    },
}


class FieldError(InputError):
    """A fault at a path in an object."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(Lines(f"{spell(path)}: {problem}"))
        self.path = path
        self.problem = problem


def check_shape(obj: Any, path: KeyPath, shape: Any) -> Any:
    """The value at `path`, which is null or has that shape."""
    value = dig(obj, *path)
    if value is not None and (misfit := _misfit(value, shape)):
        raise FieldError((*path, *misfit[0]), misfit[1])
    return value


def required(obj: Manifest, path: KeyPath, shape: Any) -> Any:
    value = check_shape(obj, path, shape)
    if not is_unknown(value) and not value:
        raise FieldError(path, "is missing or empty; check its spelling and indentation")
    return value


def count(job: Manifest, path: KeyPath, default: int, most: int = MAX_REPLICAS) -> int:
    value: int | None = dig(job, *path)
    if value is None:
        return default
    if type(value) is not int and is_unknown(check_shape(job, path, int)):
        return value
    if not 0 <= value <= most:
        raise FieldError(path, f"must be from 0 to {most:,}, not {value}")
    return int(value)


def count_in_text(text: object, path: KeyPath) -> int:
    """For labels, annotations and other maps of text."""
    if not (digits := str(text).strip()).isdecimal() or len(digits) > 10:
        raise FieldError(path, f"must be a whole number, not {text!r}")
    return int(digits)


def quantities(obj: Manifest, path: KeyPath) -> dict[str, int]:
    written = check_shape(obj, path, dict)
    return {} if written is None else attempt(parse_amounts, written, path)


def parse_amounts(written: Manifest | None, path: KeyPath) -> dict[str, int]:
    parsed = {}
    for name, value in (written or {}).items():
        try:
            if value is not None:  # As a template leaves it, and the API server drops it.
                parsed[str(name)] = parse_quantity(value)
        except InputError as error:
            raise FieldError((*path, name), str(error)) from None
    for name, amount in parsed.items():
        if amount % UNIT and name in COUNTED_AS:
            raise FieldError((*path, name), f"must be a whole number of {noun_for(name)}s")
    return parsed


def _misfit(value: Any, shape: Any) -> tuple[KeyPath, str] | None:
    expected: Any = shape if type(shape) is type else type(shape)
    if type(value) is not expected or expected is tuple:
        if expected is tuple and type(value) is not Unknown:
            if value in shape:
                return None
            return (), f"cannot be {value!r}; {suggest(str(value), list(filter(None, shape)))}"
        if expected is int and type(value) is float and value.is_integer():
            return None  # kubectl sends 4.0 as 4.
        if type(value) is Unknown or (expected is not int and isinstance(value, expected)):
            return None
        found = _TYPE_NAMES[type(value)] if type(value) in (dict, list) else repr(value)
        return (), f"must be {_TYPE_NAMES[expected]}, not {found}"
    if expected is shape:
        return None
    if expected is list:
        for index, item in enumerate(value):
            if type(item) is not shape[0] and (misfit := _misfit(item, shape[0])):
                return (index, *misfit[0]), misfit[1]
        return None
    if _ANY_KEY in shape:  # A number or a boolean is taken for the text that it spells.
        for key, item in value.items():
            if type(item) is dict or type(item) is list:
                return (str(key),), "must be text; put it in quotes"
        return None
    if _ALWAYS_NEEDED in shape and value.get(_ALWAYS_NEEDED) is None:
        return (_ALWAYS_NEEDED,), "must be text, not None"
    for key, item in value.items():
        if key not in shape or item is None or type(item) is shape[key]:
            continue
        if misfit := _misfit(item, shape[key]):
            return (key, *misfit[0]), misfit[1]
    return None
