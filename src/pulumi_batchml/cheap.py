"""Copying a dataclass, which `batchml check` does several times for each job."""

from typing import Any, TypeVar

from pulumi_batchml.moved import serve_old_names

T = TypeVar("T")


def changed(instance: T, **fields: Any) -> T:
    """`dataclasses.replace` in a fifth of the time, for classes with no logic in `__init__`."""
    copy = object.__new__(type(instance))
    copy.__dict__.update(instance.__dict__, **fields)
    return copy


serve_old_names(__name__)
