"""The Terraform provider's types, found by Pulumi's tokens."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pulumi_batchml.sandbox.aws_provider.names import TypeNames
from pulumi_batchml.sandbox.aws_provider.protocol import MESSAGES
from pulumi_batchml.sandbox.aws_provider.schema import Object, parse_schema
from pulumi_batchml.sandbox.aws_provider.terraform import Terraform
from pulumi_batchml.sandbox.cache import once

# Lists that pulumi-aws shows as their one item, though Terraform's schema gives no limit.
_SINGLE_IN_RESOURCES = {"aws_eks_cluster": ("certificate_authority",)}
_SINGLE_IN_DATA_SOURCES = {"aws_eks_cluster": ("vpc_config",)}


@dataclass(frozen=True)
class Kind:
    """A type of resource, or a data source."""

    name: str
    fields: Object


class Catalog:
    def __init__(self, terraform: Terraform, saved: Path) -> None:
        """The schemas are saved, since they take the provider seconds and 200 MB to list."""

        def save() -> None:
            saved.write_bytes(terraform.call("GetSchema").SerializeToString())

        once(saved.with_suffix(".complete"), save)
        schemas = MESSAGES["Schemas"].FromString(saved.read_bytes())
        self.provider = parse_schema(schemas.provider)
        self.resource = functools.cache(_Kinds(schemas.resources, _SINGLE_IN_RESOURCES).of)
        self.data_source = functools.cache(_Kinds(schemas.data_sources, _SINGLE_IN_DATA_SOURCES).of)


class _Kinds:
    def __init__(self, schemas: Iterable[Any], single: dict[str, tuple[str]]) -> None:
        self._schemas = {entry.name: entry for entry in schemas}
        self._names, self._single = TypeNames(self._schemas), single

    def of(self, token: str) -> Kind:
        name = self._names.of(token)
        fields = parse_schema(self._schemas[name].schema)
        for field in self._single.get(name, ()):
            fields[field] = replace(fields[field], is_single=True)
        return Kind(name, fields)
