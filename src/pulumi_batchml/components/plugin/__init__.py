"""The components as a Pulumi plugin, for programs in other languages."""

from typing import Any

import pulumi

from pulumi_batchml.components.plugin.provider import serve

__all__ = ["Options", "serve"]

Options = pulumi.ResourceOptions | None


def __getattr__(name: str) -> Any:
    """The classes that the first release served, which took one dict of arguments."""
    from pulumi_batchml.components.plugin.deprecated import component_class

    return component_class(name)
