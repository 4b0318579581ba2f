"""The text that stands for an Output in a spec. It loads no pydantic, for `check`."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pulumi_batchml.core.kube.objects import KeyPath, Manifest

if TYPE_CHECKING:
    from pydantic import BaseModel

    from pulumi_batchml.spec.outputs import TakesOutput

PLACEHOLDER = re.compile(r"pulumi-output-\d+-unknown")

HELD: dict[str, tuple[Any, "TakesOutput"]] = {}
"""Each placeholder's Output. It only grows, so that a copy or a dump of a spec stays good."""


def placeholders_in(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if not HELD:
        return
    if isinstance(value, str):
        yield from ((path, one) for one in PLACEHOLDER.findall(value) if one in HELD)
    elif hasattr(type(value), "model_dump"):
        yield from placeholders_in(dumped(value), path)
    elif isinstance(value, Mapping | list | tuple):
        for key, one in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from placeholders_in(one, (*path, key))


def dumped(model: "BaseModel") -> Manifest:
    return model.model_dump(by_alias=True, warnings=False)
