"""Helpers for objects that are made by the ten thousand."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):  # noqa: N801
    """`functools.cached_property` without the lock that it takes before Python 3.12."""

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work, self._name, self.__doc__ = work, work.__name__, work.__doc__

    def __get__(self, instance: Any, _: type | None = None) -> T:
        value = instance.__dict__[self._name] = self._work(instance)
        return value


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes no garbage, which the collector would scan again and again."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def changed(instance: T, **fields: Any) -> T:
    """`dataclasses.replace` in a tenth of the time, for classes with no logic in `__init__`."""
    copy = object.__new__(type(instance))
    copy.__dict__.update(instance.__dict__, **fields)
    return copy
