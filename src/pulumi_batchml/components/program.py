"""The Pulumi program that builds the platform or federation in a stack's config."""

import atexit
import gc
import json

import pulumi

from pulumi_batchml import Federation
from pulumi_batchml.components.base import PACKAGE, reported
from pulumi_batchml.components.platform import BatchPlatform
from pulumi_batchml.errors import InputError
from pulumi_batchml.spec.federation import FederationSpec
from pulumi_batchml.spec.parse import (
    FEDERATION_KEY,
    ONE_KEY_ONLY,
    PLATFORM_KEY,
    parse_platform,
    parse_spec,
)

# Python's 700 has it scan the inputs of every resource many times while they are sent.
_ALLOCATIONS_PER_COLLECTION = 200_000


def run_stack() -> BatchPlatform | Federation:
    """Reads `batchml:platform` or `batchml:federation`, builds it, and exports its outputs."""
    platform, federation = map(pulumi.Config(PACKAGE).get, ("platform", "federation"))
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # Nor is there a point in scanning it all on the way out.
    built: BatchPlatform | Federation
    # The names are constants, because resources keep their identity by them.
    with reported():
        if platform is not None and federation is not None:
            raise InputError(ONE_KEY_ONLY)
        if federation is not None:
            spec = parse_spec(FederationSpec, _decoded(federation), FEDERATION_KEY)
            built = Federation("federation", spec)
        elif platform is not None:
            region = pulumi.Config("aws").get("region")
            built = BatchPlatform("platform", parse_platform(_decoded(platform), region))
        else:
            raise InputError(
                f"the stack's config has no {PLATFORM_KEY}\n"
                "  fix: add it; docs/configuration.md has an example"
            )
    for key, value in built.outputs.items():
        pulumi.export({"poolNames": "pools", "memberNames": "members"}.get(key, key), value)
    return built


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
