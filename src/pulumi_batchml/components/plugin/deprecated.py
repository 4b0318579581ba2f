"""The classes that the first release gave Pulumi's host, derived from today's signatures."""

import warnings
from collections.abc import Callable
from typing import Any, TypedDict, cast

import pulumi

from pulumi_batchml.components.plugin.signature import Signature, signatures


def arguments_class(name: str) -> type:
    """Such as GangPoolArgs: a TypedDict of the arguments, by their Python names."""
    signature = _warned(name, name.removesuffix("Args") if name.endswith("Args") else "")
    models = filter(None, (signature.spec, signature.arguments))
    keys = {key: field.annotation for model in models for key, field in model.model_fields.items()}
    return cast(Callable[..., type], TypedDict)(name, keys, total=False)


def component_class(name: str) -> type:
    """Such as GangPool, with a constructor that takes such a dict."""
    signature = _warned(name, name)

    def construct(
        self: Any, name: str, args: dict[str, Any], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        signature.component.__init__(self, name, opts=opts, **signature.parse(name, args))

    return type(name, (signature.component,), {"__init__": construct})


def _warned(name: str, component: str) -> Signature:
    if component not in signatures():
        raise AttributeError(f"the plugin has no attribute {name!r}")
    advice = f"the plugin's {name} is deprecated; use pulumi_batchml.{component} and its spec"
    warnings.warn(advice, DeprecationWarning, stacklevel=4)
    return signatures()[component]
