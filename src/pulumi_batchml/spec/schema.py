"""The JSON Schema of a stack file, for editors."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from pulumi_batchml.spec.federation import FederationSpec
from pulumi_batchml.spec.outputs import SCHEMA_KEY
from pulumi_batchml.spec.parse import FEDERATION_KEY, PLATFORM_KEY
from pulumi_batchml.spec.platform import PlatformSpec

FILE = "batchml.schema.json"

_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "le": "maximum"}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Any:
        """Pydantic keeps its own words for bounds that follow a validator. YAML has no Outputs."""
        written = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): one for key, one in written.items() if key != SCHEMA_KEY}

    def default_schema(self, schema: Any) -> Any:
        """An editor would offer a whole section's defaults as the value to write."""
        written = super().default_schema(schema)
        if not isinstance(written.get("default"), str | int):
            written.pop("default", None)
        return written


def stack_schema() -> str:
    """It checks keys and types. `batchml check` also checks names, sums and references."""
    models: dict[str, type[BaseModel]] = {
        PLATFORM_KEY: PlatformSpec,
        FEDERATION_KEY: FederationSpec,
    }
    references, definitions = models_json_schema(
        [(model, "validation") for model in models.values()], schema_generator=_ForEditors
    )
    keys = {key: references[model, "validation"] for key, model in models.items()}
    config = {"type": "object", "description": "The stack's settings.", "properties": keys}
    schema = {
        "$schema": _ForEditors.schema_dialect,
        "title": "A Pulumi stack of pulumi-batchml",
        "type": "object",
        "properties": {"config": config},
        **definitions,
    }
    return json.dumps(schema, indent=1) + "\n"
