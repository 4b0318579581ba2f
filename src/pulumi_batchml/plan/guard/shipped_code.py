"""The Python that the guard's ConfigMaps hold: a program, and what it imports of this package."""

import ast
import functools
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

_PACKAGE = "pulumi_batchml"


def script_for(main: Callable[[Any], None], argument: type) -> str:
    """It gives the program the class that serves this platform's scheduler."""
    imports = (f"from {one.__module__} import {one.__name__}\n" for one in (main, argument))
    return f"{''.join(imports)}\n{main.__name__}({argument.__name__})\n"


@functools.cache
def modules_for(script: str) -> dict[str, str]:
    """Sources by module. No `__init__.py` is among them."""
    found: dict[str, str] = {}
    unread = [script]
    while unread:
        for module in _imported_by(unread.pop()):
            if module not in found and _file(module).is_file():
                found[module] = source_of(module)
                unread.append(found[module])
    return dict(sorted(found.items()))


def source_of(module: str) -> str:
    return _file(module).read_text(encoding="utf-8")


def _imported_by(source: str) -> Iterator[str]:
    """What may be modules, in its `from` imports at the top level."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(f"{_PACKAGE}."):
            yield str(node.module)
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _file(module: str) -> Traversable:
    return resources.files(_PACKAGE) / f"{module.partition('.')[2].replace('.', '/')}.py"
