"""Pulumi's secrets, which Terraform takes as plain values."""

from typing import Any

_SIGNATURE = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}


def secret(value: Any) -> dict[str, Any]:
    return _SIGNATURE | {"value": revealed(value)}


def revealed(value: Any) -> Any:
    if _is_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(one) for key, one in value.items()}
    return [revealed(one) for one in value] if isinstance(value, list) else value


def with_secrets(outputs: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """An output is secret where its input is. `tagsAll` repeats the tags."""
    marked: dict[str, Any] = _marked(outputs, inputs | {"tagsAll": inputs.get("tags")})
    return marked


def _marked(output: Any, given: Any) -> Any:
    """A list is marked whole, since Terraform may reorder it."""
    if output is None or given == revealed(given):
        return output
    if all(isinstance(one, dict) and not _is_secret(one) for one in (output, given)):
        return {key: _marked(one, given.get(key)) for key, one in output.items()}
    return secret(output)


def _is_secret(value: Any) -> bool:
    return isinstance(value, dict) and _SIGNATURE.items() <= value.items()
