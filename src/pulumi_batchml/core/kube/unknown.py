"""Values that exist but cannot be seen yet, such as Pulumi's outputs during a preview."""

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar, cast

T = TypeVar("T")


class UndecidedError(Exception):
    """Something depended on an unknown value."""

    def __init__(self, unknown: "Unknown") -> None:
        super().__init__(unknown.what)
        self.unknown = unknown


class Unknown:
    """Stands where the value would be. Sums carry it along, and any decision on it raises.

    So a rule needs no code for unknown values: it is undecided exactly when it uses one.
    """

    __slots__ = ("holder", "what")

    def __init__(self, what: str, holder: Any = None) -> None:
        self.what = what
        self.holder = holder
        """The Entry that it is part of."""

    def _refuse(self, *_: object) -> NoReturn:
        raise UndecidedError(self)

    def _carry(self, _: object) -> Self:
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise UndecidedError(self)

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __iter__ = __len__ = __getitem__ = __contains__ = __or__ = __ror__ = _refuse
    __str__ = __format__ = __int__ = __index__ = __float__ = __neg__ = _refuse
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __divmod__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _carry


def is_unknown(value: object) -> bool:
    return type(value) is Unknown


def attempt(work: Callable[..., T], *arguments: Any) -> T:
    """The result, or else the unknown value that it depends on."""
    try:
        return work(*arguments)
    except UndecidedError as error:
        return cast(T, error.unknown)


def known(value: T) -> T:
    """For code that would otherwise only test the value's type."""
    if isinstance(value, Unknown):
        raise UndecidedError(value)
    return value


def otherwise(value: T | None, default: T) -> T:
    """`value or default`, except that an unknown value stays."""
    return cast(T, value if is_unknown(value) or value else default)
