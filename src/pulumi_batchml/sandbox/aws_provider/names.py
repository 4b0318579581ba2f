"""Pulumi's names for Terraform's types and fields."""

import functools
import re
from collections.abc import Iterable

from pulumi_batchml.errors import InputError
from pulumi_batchml.sandbox.aws_provider.schema import Collection, Field, Object

# What a module's types start with in Terraform, where that is not just the module's name.
_PREFIXES = {
    "amp": ("prometheus",),
    "cfg": ("config",),
    "costexplorer": ("ce",),
    "directconnect": ("dx",),
    "ec2": ("ec2", ""),
    "index": ("",),
    "rds": ("rds", "db"),
    "s3": ("s3", "s3bucket"),
    "sqs": ("sqs", "sqsqueue"),
    "vpc": ("vpc", ""),
}


class TypeNames:
    """Those of the resources, or those of the data sources."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_folded(name.removeprefix("aws_")): name for name in names}

    def of(self, token: str) -> str:
        if parts := re.fullmatch(r"aws:(\w+)(?:/\w+)?:(?:get)?(\w+)", token):
            module, kind = parts.groups()
            for prefix in _PREFIXES.get(module, (module,)):
                if name := self._names.get(_folded(prefix + kind)):
                    return name
        raise InputError(
            f"the local AWS knows no Terraform type for {token}\n"
            "  fix: leave it out, or name it as Terraform does, such as aws:index:DbInstance"
        )


def pulumi_name(name: str, fields: Object) -> str:
    """In camel case, and plural for a list, unless another field has that name."""
    field = fields[name]
    if is_listed(field) and not field.is_single and _plural(name) not in fields:
        name = _plural(name)
    return _camel(name)


def terraform_name(key: str, fields: Object) -> str | None:
    """The field that an input sets. Terraform does not mark every list of one, so both do."""
    settable = [name for name, field in fields.items() if field.is_settable]
    exact = (name for name in settable if _camel(name) == key)
    plural = (name for name in settable if pulumi_name(name, fields) == key)
    return next(exact, None) or next(plural, None)


def is_listed(field: Field) -> bool:
    return isinstance(field.type, Collection) and field.type.kind != "map"


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


@functools.cache
def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


@functools.cache
def _plural(name: str) -> str:
    if re.search(r"((?<!gre)ss|x|ch|status|alias)$", name):
        return f"{name}es"
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return name if name.endswith(("s", "data", "criteria")) else f"{name}s"
