import importlib
import pkgutil

from tests.rules import cases

_MODULES = [one.name for one in pkgutil.iter_modules(cases.__path__) if one.name != "every"]
CASES = [
    case
    for name in _MODULES
    for case in getattr(importlib.import_module(f"{cases.__name__}.{name}"), "CASES", ())
]
