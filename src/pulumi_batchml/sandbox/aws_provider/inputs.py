"""What pulumi-aws does to a resource's inputs before Terraform sees them."""

import copy
import re
from collections.abc import Iterable
from typing import Any

from pulumi_batchml.sandbox.aws_provider.catalog import Kind
from pulumi_batchml.sandbox.aws_provider.names import terraform_name

Inputs = dict[str, Any]

_GENERATED = "__defaults"
_NAME_KEYS = {
    "aws_cloudwatch_event_target": "targetId",
    "aws_eks_node_group": "nodeGroupName",
    "aws_s3_bucket": "bucket",
}
_ALWAYS_DELETED_FIRST = ("aws_iam_role_policy_attachment",)


def with_name(kind: Kind, news: Inputs, olds: Inputs, resource_name: str, seed: bytes) -> Inputs:
    """A resource that is given no name gets Pulumi's, with a random end, and keeps it."""
    key = _name_key(kind)
    if key is None or key in news or f"{key}Prefix" in news:
        return news
    name = olds[key] if key in olds.get(_GENERATED, ()) else f"{resource_name}-{seed.hex()[:7]}"
    return news | {key: name, _GENERATED: [key]}


def is_deleted_first(kind: Kind, inputs: Inputs) -> bool:
    """Whether its replacement would clash with it."""
    has_fixed_name = _name_key(kind) in inputs and _GENERATED not in inputs
    return has_fixed_name or kind.name in _ALWAYS_DELETED_FIRST


def with_ignored(inputs: Inputs, outputs: Inputs, paths: Iterable[str]) -> Inputs:
    """The engine puts back the old inputs at these paths. A refresh may have found other values."""
    inputs = copy.deepcopy(inputs)
    for path in paths:
        steps = re.findall(r'\[(\d+)\]|\["([^"]*)"\]|([^.\[\]]+)', path)
        _copy(outputs, inputs, [int(n) if n else quoted or bare for n, quoted, bare in steps])
    return inputs


def _copy(source: Any, target: Any, steps: list[Any]) -> None:
    step, *rest = steps
    for key in _keys(target):
        if step in (key, "*") and key in _keys(source):
            if rest:
                _copy(source[key], target[key], rest)
            elif not isinstance(target[key], dict | list):
                target[key] = source[key]
            else:
                _copy(source[key], target[key], ["*"])


def _keys(value: Any) -> Iterable[Any]:
    return range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()


def _name_key(kind: Kind) -> str | None:
    key = _NAME_KEYS.get(kind.name, "name")
    return key if terraform_name(key, kind.fields) else None
