"""The Pulumi program that builds the platform in a stack's config."""

import json

import pulumi

from pulumi_batchml.components.base import PACKAGE, reported
from pulumi_batchml.components.platform import BatchPlatform
from pulumi_batchml.errors import InputError
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_platform


def run_stack() -> BatchPlatform:
    """Reads `batchml:platform`, builds it, and exports its outputs."""
    text = pulumi.Config(PACKAGE).get("platform")
    with reported():
        if text is None:
            raise InputError(
                f"the stack's config has no {PLATFORM_KEY}\n"
                "  fix: add it; docs/configuration.md has an example"
            )
        try:
            data = json.loads(text)
        except ValueError:
            data = text
        spec = parse_platform(data, pulumi.Config("aws").get("region"))
    # A constant, because resources keep their identity by it when a cluster is renamed.
    platform = BatchPlatform("platform", spec)
    for key, value in platform.outputs.items():
        pulumi.export("pools" if key == "poolNames" else key, value)
    return platform
