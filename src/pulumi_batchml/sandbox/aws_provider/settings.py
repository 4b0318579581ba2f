"""The Terraform provider's environment and configuration, which keep it on loopback."""

import ipaddress
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pulumi_batchml.errors import InputError
from pulumi_batchml.sandbox.aws_provider.schema import Collection, Object
from pulumi_batchml.sandbox.aws_provider.values import to_config

_INHERITED = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION")
_FIXED = {"skipMetadataApiCheck": True, "s3UsePathStyle": True, "maxRetries": 3}
# The provider then polls with no pause, and still sends every call. Its pauses are meant for the
# real AWS to settle, and add minutes: over two to delete a queue.
_NO_PAUSES = {"VCR_MODE": "REPLAY_ONLY", "VCR_PATH": "/dev/null"}


def local_endpoint(environment: Mapping[str, str]) -> str:
    endpoint = environment.get("AWS_ENDPOINT_URL", "")
    # Strict, so that no other parser can read another host in it.
    if match := re.fullmatch(r"https?://(?:([\w.]+)|\[([\w:]+)\])(?::\d+)?/?", endpoint):
        with suppress(ValueError):
            if match[1] == "localhost" or ipaddress.ip_address(match[1] or match[2]).is_loopback:
                return endpoint.removesuffix("/")
    problem = f"is {endpoint}, which is not a loopback address" if endpoint else "is not set"
    raise InputError(
        f"AWS_ENDPOINT_URL {problem}, and this provider serves only the local AWS\n"
        "  fix: set it to the local AWS's address, in the form http://127.0.0.1:PORT"
    )


def terraform_environment(environment: Mapping[str, str]) -> dict[str, str]:
    endpoint = local_endpoint(environment)
    return {name: environment[name] for name in _INHERITED if name in environment} | {
        **_NO_PAUSES,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        # For what no endpoint governs, such as the download of AWS's address ranges.
        "HTTP_PROXY": endpoint,
        "HTTPS_PROXY": endpoint,
    }


def provider_config(given: Mapping[str, Any], fields: Object, endpoint: str) -> dict[str, Any]:
    """Of the Pulumi provider's config, only the region and the tags count."""
    inputs = {"region": given.get("region")}
    for key in ("defaultTags", "ignoreTags"):
        value = given.get(key)
        try:
            inputs[key] = json.loads(value) if isinstance(value, str) else value
        except ValueError:
            raise InputError(f"aws:{key} must be a map") from None
    endpoints = fields["endpoints"].type
    assert isinstance(endpoints, Collection)
    assert isinstance(endpoints.element, dict)
    everywhere = {"endpoints": [dict.fromkeys(endpoints.element, endpoint)]}
    return to_config(inputs | _FIXED, fields, "aws:") | everywhere
