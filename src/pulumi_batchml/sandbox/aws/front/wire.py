"""Requests and replies as plain data, by moto's own reading of botocore's models."""

import fnmatch
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.request import Request, determine_request_protocol
from moto.core.routing import get_service_router
from moto.core.serialize import get_serializer_class
from moto.ec2.models import ec2_backends
from moto.iam.models import iam_backends
from moto.utilities.utils import get_partition
from werkzeug import Response

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.sandbox.aws.account import ACCOUNT

_SCOPE = re.compile(r"Credential=(?P<key>[^/]+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/")
_READ = ("ec2", "eks", "iam", "pricing", "servicequotas", "sqs", "ssm", "sts")

Refusal = ServiceException
"""Takes an error code and a message."""


@dataclass(frozen=True)
class Call:
    """One request of an AWS client."""

    key: str
    """Its access key, which says who calls."""
    region: str
    service: str
    operation: str
    params: Manifest
    write: Callable[[Manifest | Exception], Response]

    @property
    def ec2(self) -> Any:
        """What moto holds of EC2."""
        return ec2_backends[ACCOUNT][self.region]

    @property
    def iam(self) -> Any:
        return iam_backends[ACCOUNT][get_partition(self.region)]

    def arn(self, resource: str) -> str:
        return f"arn:{get_partition(self.region)}:{self.service}:{self.region}:{ACCOUNT}:{resource}"

    def tags(self, resource_type: str) -> list[Manifest]:
        """Those that it asks EC2 to put on what it makes."""
        given = self.params.get("TagSpecifications", ())
        return [tag for one in given if one["ResourceType"] == resource_type for tag in one["Tags"]]

    def filtered(self, records: Iterable[Manifest], **fields: str) -> list[Manifest]:
        """By EC2's filters. `fields` has a dotted path for each, named with _ for its dashes."""

        def values(record: Manifest, name: str) -> list[str]:
            tags = {tag["Key"]: tag["Value"] for tag in record.get("Tags", ())}
            if name.startswith("tag"):
                return (
                    [*tags] if name == "tag-key" else [v for k, v in tags.items() if k == name[4:]]
                )
            if (path := fields.get(name.replace("-", "_"))) is None:
                raise Refusal("InvalidParameterValue", f"The local AWS has no filter '{name}'")
            value: Any = record
            for step in path.split("."):
                value = value[step]
            return [value]

        return [
            record
            for record in records
            if all(
                any(fnmatch.filter(values(record, one["Name"]), text) for text in one["Values"])
                for one in self.params.get("Filters", ())
            )
        ]


def read_call(request: Request) -> Call | None:
    """None for a service that is moto's alone."""
    scope = _SCOPE.search(request.headers.get("Authorization", ""))
    if scope is None or scope["service"] not in _READ:
        return None
    model = scope["service"].replace("servicequotas", "service-quotas")
    operation, in_path = get_service_router(model).match(request)
    protocol = determine_request_protocol(operation.service_model, request)
    parts: Any = {
        "method": request.method,
        "values": request.values,
        "headers": request.headers,
        "body": request.get_data(),
        "url_path": request.path,
        "url_params": in_path,
    }

    def write(result: Manifest | Exception) -> Response:
        reply = get_serializer_class(model, protocol)(operation).serialize(result)
        return Response(reply["body"], reply["status_code"], dict(reply["headers"]))

    params = PROTOCOL_PARSERS[protocol](operation).parse(parts)
    return Call(scope["key"], scope["region"], scope["service"], operation.name, params, write)


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(9)[:17]}"


def named(records: Mapping[str, Manifest], names: Iterable[str], code: str) -> list[Manifest]:
    """All of them if none is named. One that is unknown fails the whole call, as in EC2."""
    for name in (names := list(names)):
        if name not in records:
            raise Refusal(code, f"'{name}' does not exist")
    return [records[name] for name in names or records]
