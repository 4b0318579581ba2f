"""Deprecated: the plugin's arguments come from the specs and the components' constructors."""

from typing import Any

from pulumi_batchml.components.plugin.deprecated import arguments_class


def __getattr__(name: str) -> Any:
    return arguments_class(name)
