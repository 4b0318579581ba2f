"""What Terraform's core works out around a provider's plan."""

from typing import Any

from pulumi_batchml.sandbox.aws_provider.schema import Collection, Object, Type
from pulumi_batchml.sandbox.aws_provider.terraform import UNKNOWN


def proposed_state(prior: Any, config: Any, kind: Type) -> Any:
    """The configuration, with the prior value of each computed attribute that it leaves unset."""
    if prior is None or config is None or config == UNKNOWN or isinstance(kind, str):
        return config
    if isinstance(kind, dict):
        proposed = dict(config)
        for name, field in kind.items():
            if field.is_block:
                proposed[name] = proposed_state(prior[name], config[name], field.type)
            elif field.is_computed and config[name] is None:
                proposed[name] = prior[name]
        return proposed
    if kind.kind == "set":
        return [_matching(prior, one, kind.element) for one in config]
    if kind.kind == "map":
        return {k: proposed_state(prior.get(k), one, kind.element) for k, one in config.items()}
    by_index = dict(enumerate(prior))
    return [proposed_state(by_index.get(n), one, kind.element) for n, one in enumerate(config)]


def changed_fields(prior: dict[str, Any], planned: dict[str, Any], fields: Object) -> list[str]:
    return [
        name
        for name, field in fields.items()
        if _comparable(prior[name], field.type) != _comparable(planned[name], field.type)
    ]


def _matching(prior: list[Any], config: Any, kind: Type) -> Any:
    return next((one for one in prior if proposed_state(one, config, kind) == one), config)


def _comparable(value: Any, kind: Type) -> Any:
    """A set has no order, and providers use null and empty for each other."""
    if value in (None, "", [], {}):
        return None
    if value == UNKNOWN or isinstance(kind, str):
        return value
    if not isinstance(kind, Collection):
        return tuple(_comparable(value[name], field.type) for name, field in kind.items())
    if kind.kind == "map":
        return frozenset((key, _comparable(one, kind.element)) for key, one in value.items())
    items = (_comparable(one, kind.element) for one in value)
    return frozenset(items) if kind.kind == "set" else tuple(items)
