"""Pulumi's inputs as Terraform's configuration, and Terraform's state as Pulumi's outputs."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pulumi_batchml.errors import InputError, nearest
from pulumi_batchml.sandbox.aws_provider.names import pulumi_name, terraform_name
from pulumi_batchml.sandbox.aws_provider.schema import Collection, Field, Object, Type
from pulumi_batchml.sandbox.aws_provider.secrecy import secret
from pulumi_batchml.sandbox.aws_provider.terraform import UNKNOWN

PULUMI_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"


def to_config(inputs: Mapping[str, Any], fields: Object, path: str = "") -> dict[str, Any]:
    """Terraform wants every field, set or not."""
    config = {name: _unset(field) for name, field in fields.items()}
    for key, value in inputs.items():
        if value is None or key.startswith("__"):
            continue
        if (name := terraform_name(key, fields)) is None:
            known = (pulumi_name(one, fields) for one in fields if fields[one].is_settable)
            fix = f"did you mean {match}?" if (match := nearest(key, known)) else "remove it"
            raise InputError(f"{path}{key} is not an input\n  fix: {fix}")
        config[name] = _converted(value, fields[name].type, path + key)
    return config


def to_outputs(state: Mapping[str, Any], fields: Object, inputs: Any = None) -> dict[str, Any]:
    """A field that is among `inputs` keeps the name and the shape that it has there."""
    given = inputs if isinstance(inputs, dict) else {}
    keys = {terraform_name(key, fields): key for key in given if given[key] is not None}
    outputs = {}
    for name, field in fields.items():
        key = keys.get(name) or pulumi_name(name, fields)
        value, like = state.get(name), given.get(key)
        if isinstance(value, list) and (field.is_single or isinstance(like, dict)):
            value = next(iter(_output(value, field.type, [like])), None)
        else:
            value = _output(value, field.type, like)
        outputs[key] = secret(value) if field.is_sensitive and value is not None else value
    return outputs


def _unset(field: Field) -> Any:
    if field.is_block and isinstance(field.type, Collection):
        return {} if field.type.kind == "map" else []
    return None


def _converted(value: Any, kind: Type, path: str) -> Any:
    if value is None:
        return None
    if value == PULUMI_UNKNOWN:
        return UNKNOWN
    if isinstance(kind, str):
        return _primitive(value, kind, path)
    if isinstance(kind, Collection) and kind.kind != "map":
        if isinstance(value, dict) and isinstance(kind.element, dict):
            return [_converted(value, kind.element, path)]
        if not isinstance(value, list):
            raise InputError(f"{path} must be a list")
        return [_converted(one, kind.element, f"{path}[{n}]") for n, one in enumerate(value)]
    if not isinstance(value, dict):
        raise InputError(f"{path} must be a map")
    if isinstance(kind, Collection):
        return {key: _converted(one, kind.element, f"{path}.{key}") for key, one in value.items()}
    return to_config(value, kind, f"{path}.")


def _primitive(value: Any, kind: str, path: str) -> Any:
    """Text stands for a number or a boolean, and the reverse, as in both tools."""
    if isinstance(value, str) and kind != "string":
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if kind == "string" and isinstance(value, int | float):
        value = json.dumps(value)
    if type(value) not in {"string": (str,), "number": (int, float), "bool": (bool,)}[kind]:
        raise InputError(f"{path} must be a {kind}")
    return value


def _output(value: Any, kind: Type, like: Any) -> Any:
    if value is None:
        return None
    if value == UNKNOWN:
        return PULUMI_UNKNOWN
    if isinstance(kind, str):
        # A number that no float holds exactly comes as text.
        return float(value) if kind == "number" else value
    if isinstance(kind, dict):
        return to_outputs(value, kind, like)
    if kind.kind == "map":
        return {key: _output(one, kind.element, None) for key, one in value.items()}
    likes = dict(enumerate(like)) if isinstance(like, list) else {}
    return [_output(one, kind.element, likes.get(n)) for n, one in enumerate(value)]
