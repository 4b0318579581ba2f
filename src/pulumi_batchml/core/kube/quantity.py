"""Quantities as whole thousandths, which is the precision that Kubernetes keeps."""

import functools
import re

from pulumi_batchml.errors import InputError

UNIT = 1000
MIB = 2**20 * UNIT
GIB = 2**30 * UNIT

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_POWERS_OF_TEN = {
    "n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18,
}  # fmt: skip
_QUANTITY = re.compile(
    r"\+?(?P<number>\d{1,30}\.?\d{0,30}|\.\d{1,30})"
    r"(?:[eE](?P<exponent>[+-]?\d{1,2})|(?P<suffix>[KMGTPE]i|[numkMGTPE])?)",
    re.ASCII,
)


def parse_quantity(value: object) -> int:
    """Thousandths in `value`, rounded up."""
    if (amount := _parse(value if type(value) is str else str(value))) is None:
        raise InputError(f"{value!r} is not a quantity; write it like 8, 500m or 64Gi")
    return amount


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> int | None:
    if (match := _QUANTITY.fullmatch(text.strip())) is None:
        return None
    number, exponent, suffix = match.groups("")
    whole, _, fraction = number.partition(".")
    power = int(exponent or _POWERS_OF_TEN.get(suffix, 0)) - len(fraction)
    scaled = int(whole + fraction) * _BINARY.get(suffix, 1) * UNIT
    return int(scaled * 10**power if power >= 0 else -(-scaled // 10**-power))


def format_quantity(thousandths: int) -> str:
    """An exact spelling that the API server stores unchanged."""
    whole, rest = divmod(thousandths, UNIT)
    if rest:
        return f"{thousandths}m"
    if whole == 0:
        return "0"
    for suffix, scale in _BINARY.items():
        if scale > 2**10 and whole % scale == 0:
            return f"{whole // scale}{suffix}"
    for suffix in "EPTGMk":
        if whole % 10 ** _POWERS_OF_TEN[suffix] == 0:
            return f"{whole // 10 ** _POWERS_OF_TEN[suffix]}{suffix}"
    return str(whole)
