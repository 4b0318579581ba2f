"""The plugin's server."""

import json
import sys
from importlib import metadata

import pulumi
from pulumi import provider

from pulumi_batchml.components.plugin.schema import package_schema
from pulumi_batchml.components.plugin.signature import signatures


class ComponentProvider(provider.Provider):
    """Pulumi's own host infers a schema too, but knows no unions, literals or pydantic."""

    def __init__(self) -> None:
        version = metadata.version("pulumi-batchml")
        super().__init__(version, json.dumps(package_schema(version)))

    def construct(
        self,
        name: str,
        resource_type: str,
        inputs: pulumi.Inputs,
        options: pulumi.ResourceOptions | None = None,
    ) -> provider.ConstructResult:
        signature = signatures().get(resource_type.rpartition(":")[2])
        if signature is None:
            raise pulumi.RunError(
                f"this plugin has no {resource_type}\n  fix: generate the SDK from it again"
            )
        made = signature.component(name, opts=options, **signature.parse(name, inputs))
        outputs = {
            field.alias or key: getattr(made, key, None)
            for key, field in signature.outputs.model_fields.items()
        }
        return provider.ConstructResult(made.urn, outputs)


def serve() -> None:
    provider.main(ComponentProvider(), sys.argv[1:])
