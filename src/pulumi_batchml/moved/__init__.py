"""Serves the modules of earlier releases by their old paths, with a DeprecationWarning."""

import importlib
import sys
import warnings
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

from pulumi_batchml.moved.table import MOVED

_ROOT = "pulumi_batchml."


class OldPaths:
    """The last of Python's finders, and so asked only for a module that is not there."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(_ROOT) or name.removeprefix(_ROOT) not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        home = _homes(module.__name__)[0]
        warnings.warn(f"{module.__name__} has moved to {home}", DeprecationWarning, stacklevel=2)


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [key for key in vars(self._modules()[0]) if not key.startswith("_")]
        if _homes(f"{self.__name__}:{name}"):
            return _renamed(self.__name__, name)
        # A package's modules are not its new home's: they have lines of their own.
        is_inner = name.startswith("__") or _homes(f"{self.__name__}.{name}")
        for home in () if is_inner else self._modules():
            if hasattr(home, name):
                return getattr(home, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def _modules(self) -> list[ModuleType]:
        return [importlib.import_module(home) for home in _homes(self.__name__)]


def serve_old_names(module: str) -> None:
    """For a module that has stayed, though some of its names have moved."""

    def old_name(name: str) -> Any:
        if not (homes := _homes(f"{module}:{name}")):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        warnings.warn(f"{module}.{name} has moved to {homes[0]}", DeprecationWarning, stacklevel=2)
        return _renamed(module, name)

    vars(sys.modules[module])["__getattr__"] = old_name


def _renamed(module: str, name: str) -> Any:
    home, _, attribute = _homes(f"{module}:{name}")[0].partition(":")
    return attrgetter(attribute)(importlib.import_module(home))


def _homes(old: str) -> list[str]:
    return [_ROOT + home for home in MOVED.get(old.removeprefix(_ROOT), "").split()]
