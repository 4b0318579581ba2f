"""Quicker forms of what `batchml check` does several times for each job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, dataclass_transform

from pulumi_batchml.moved import serve_old_names

T = TypeVar("T")


def changed(instance: T, **fields: Any) -> T:
    """`dataclasses.replace` in a fifth of the time, for classes with no logic in `__init__`."""
    copy = object.__new__(type(instance))
    copy.__dict__.update(instance.__dict__, **fields)
    return copy


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that only the type checker holds frozen, which is made in a third of the time."""
    return dataclass(unsafe_hash=True)(cls)


class kept(Generic[T]):  # noqa: N801
    """`functools.cached_property` without the lock that it takes in Python 3.11."""

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work, self.__doc__ = work, work.__doc__

    def __get__(self, instance: Any, _: object = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._work.__name__] = self._work(instance)
        return value


serve_old_names(__name__)
