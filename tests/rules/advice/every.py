"""A module here has quotes of fixes in `ADVICE`, by rule, and any further inputs in `SCENES`.

A quote is all of one alternative, and the first that matches counts. It maps to an edit, or to a
list of edits that must each work alone. An empty list is for advice that changes no input.
"""

import importlib
import pkgutil

from tests.rules import advice
from tests.rules.advice.scenes import OF_CASES

_NAMES = [one.name for one in pkgutil.iter_modules(advice.__path__) if one.name != "every"]
_MODULES = [importlib.import_module(f"{advice.__name__}.{name}") for name in _NAMES]
ADVICE = {}
for module in _MODULES:
    for rule, quotes in getattr(module, "ADVICE", {}).items():
        ADVICE.setdefault(rule, {}).update(quotes)
SCENES = [*OF_CASES, *(scene for one in _MODULES for scene in getattr(one, "SCENES", ()))]
