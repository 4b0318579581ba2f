"""The keys and types of YuniKorn's queues.yaml, which its loader holds to strictly."""

import re
from collections.abc import Mapping
from typing import Any

from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.errors import suggest

VCORE = "vcore"

_TEXTS, _AMOUNTS, _WEIGHTS = "a mapping of text", "a mapping of amounts", "a mapping of numbers"
_RESOURCES = {"guaranteed": _AMOUNTS, "max": _AMOUNTS}
_LIMITS = [
    {
        "limit": str,
        "users": [str],
        "groups": [str],
        "maxresources": _AMOUNTS,
        "maxapplications": int,
    }
]
_TEMPLATE = {"maxapplications": int, "properties": _TEXTS, "resources": _RESOURCES}
_QUEUE: dict[str, Any] = {
    "name": str,
    "parent": bool,
    "adminacl": str,
    "submitacl": str,
    "childtemplate": _TEMPLATE,
    "limits": _LIMITS,
    **_TEMPLATE,
}
_QUEUE["queues"] = [_QUEUE]
_RULE: dict[str, Any] = {
    "name": str,
    "create": bool,
    "value": str,
    "filter": {"type": str, "users": [str], "groups": [str]},
}
_RULE["parent"] = _RULE
_PARTITION = {
    "name": str,
    "queues": [_QUEUE],
    "placementrules": [_RULE],
    "limits": _LIMITS,
    "preemption": {"enabled": bool, "quotapreemptionenabled": bool},
    "nodesortpolicy": {"type": str, "resourceweights": _WEIGHTS},
    "usergroupresolver": {"type": str},
}
_FILE = {"partitions": [_PARTITION], "checksum": str}
_AMOUNT = re.compile(r"([0-9]{1,19})\s*([mkKMGTPE]i?)?")


def decoded(config: object) -> Any:
    """The file without its nulls, and with scalars as text where text is due."""
    return _decode({} if config is None else config, _FILE, ())


def amounts(written: Mapping[str, str] | None) -> dict[str, int]:
    """In thousandths, under YuniKorn's own names. `written` has been decoded."""
    return {name: parse_quantity("".join(text.split())) for name, text in (written or {}).items()}


def _decode(value: Any, schema: Any, path: KeyPath) -> Any:
    if isinstance(schema, dict | str):
        if not isinstance(value, dict):
            raise FieldError(path or ("the file",), "must be a mapping")
        return {
            str(key): _decode_key(str(key), item, schema, (*path, str(key)))
            for key, item in value.items()
            if item is not None
            or schema == _AMOUNTS
            or (type(schema) is dict and key not in schema)
        }
    if isinstance(schema, list):
        if not isinstance(value, list):
            raise FieldError(path, "must be a list")
        return [_decode(v, schema[0], (*path, i)) for i, v in enumerate(value) if v is not None]
    if schema is str and not isinstance(value, dict | list):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if type(value) is not schema or value < 0:
        expected = {str: "text", bool: "true or false", int: "a whole number, not below 0"}
        raise FieldError(path, f"must be {expected[schema]}")
    return value


def _decode_key(key: str, value: Any, schema: Any, path: KeyPath) -> Any:
    if isinstance(schema, dict):
        if key not in schema:
            raise FieldError(path, f"is no key of YuniKorn's; {suggest(key, schema)}")
        return _decode(value, schema[key], path)
    if schema == _WEIGHTS:
        if type(value) not in (int, float) or value < 0:
            raise FieldError(path, "must be a number, not below 0")
        return value
    text = _decode(value, str, path)
    if schema == _AMOUNTS and not _is_amount(key, text):
        problem = f"{text!r} is not a whole number with k to E or Ki to Ei (or m, for vcore)"
        raise FieldError(path, problem)
    return text


def _is_amount(resource: str, text: str) -> bool:
    match = _AMOUNT.fullmatch(text.strip())
    if match is None or match[2] in ("K", "ki", "mi") or (match[2] == "m" and resource != VCORE):
        return False
    return amounts({resource: text})[resource] < 2**63 * (1 if resource == VCORE else UNIT)
