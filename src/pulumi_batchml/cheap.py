"""Copying a dataclass."""

from typing import Any, TypeVar

T = TypeVar("T")


def changed(instance: T, **fields: Any) -> T:
    """`dataclasses.replace` in a tenth of the time, for classes with no logic in `__init__`."""
    copy = object.__new__(type(instance))
    copy.__dict__.update(instance.__dict__, **fields)
    return copy
