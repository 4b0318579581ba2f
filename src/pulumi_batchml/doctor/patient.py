"""The cluster and the account, each asked for a thing at most once."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from pulumi_batchml.analysis.snapshot import Snapshot, planned_entries
from pulumi_batchml.aws.access import kubeconfig_text
from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.render.platform import render_platform
from pulumi_batchml.spec.stack_file import SECRET, Stack

_BRISK = Config(
    connect_timeout=5, read_timeout=20, retries={"mode": "standard", "total_max_attempts": 2}
)


class Patient:
    """What a stack would be deployed to. `context` stands for the stack's own."""

    def __init__(self, stack: Stack, context: str | None = None, session: Any = None) -> None:
        self.spec, self._stack, self._given_session = stack.spec, stack, session
        self.plan = render_platform(stack.spec, {})
        self._chosen_context = context
        self._context = stack.spec.cluster.context or stack.settings.get("kubernetes:context")
        self._clients: dict[str, Any] = {}
        self._lists: dict[tuple[str, str], list[Manifest]] = {}

    @cached_property
    def api(self) -> KubeApi:
        name = self.spec.cluster.name
        if self.spec.cluster.mode == "sandbox":
            return KubeApi(SandboxHome.default().running_kubeconfig())
        source, is_new = self.spec.cluster.from_stack, self.spec.cluster.mode == "create"
        kubeconfig = None if is_new else self._stack.settings.get("kubernetes:kubeconfig")
        is_hidden = kubeconfig == SECRET or bool(source and "kubeconfig" in source.outputs())
        if self._chosen_context:
            return KubeApi(context=self._chosen_context)
        if is_hidden:  # The ambient one may well be another cluster.
            raise ApiError(0, "the stack's kubeconfig is a secret or another stack's output")
        if kubeconfig:
            is_text = "\n" in kubeconfig or kubeconfig.startswith("{")
            file = self._stack.folder / Path(kubeconfig).expanduser()
            return KubeApi(kubeconfig if is_text else file, self._context)
        if not self.spec.logs_in_by_aws(has_context=self._context is not None):
            return KubeApi(context=self._context)
        if not (self.eks and self.eks.get("endpoint")):
            raise ApiError(0, f"EKS has no running cluster {name}")
        server = self.eks["endpoint"], self.eks["certificateAuthority"]["data"]
        profile = self._stack.settings.get("aws:profile")
        return KubeApi(kubeconfig_text(name, self.region, *server, profile))

    def objects(self, api_version: str, kind: str) -> list[Manifest]:
        """None of a kind that the cluster does not serve."""
        if (api_version, kind) not in self._lists:
            try:
                self._lists[api_version, kind] = self.api.list(api_version, kind)
            except ApiError as error:
                if error.status != 404:
                    raise
                self._lists[api_version, kind] = []
        return self._lists[api_version, kind]

    @cached_property
    def running(self) -> Snapshot:
        """The cluster's controllers."""
        return Snapshot(planned_entries(self.objects("apps/v1", "Deployment")))

    @cached_property
    def _session(self) -> Any:
        settings = self._stack.settings
        return self._given_session or boto3.Session(
            region_name=settings.get("aws:region"), profile_name=settings.get("aws:profile")
        )

    @property
    def region(self) -> str:
        return str(self._session.region_name)

    def aws(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self._session.client(service, config=_BRISK)
        return self._clients[service]

    def ec2(self, operation: str, key: str, **filters: list[str]) -> Iterator[Manifest]:
        """Every page. Filters find nothing where ids would fail the whole call."""
        wanted = [{"Name": name, "Values": values} for name, values in filters.items()]
        options = {"LocationType": "availability-zone"} if "offerings" in operation else {}
        for page in self.aws("ec2").get_paginator(operation).paginate(Filters=wanted, **options):
            yield from page.get(key) or ()

    @cached_property
    def eks(self) -> Manifest | None:
        try:
            found: Manifest = self.aws("eks").describe_cluster(name=self.spec.cluster.name)[
                "cluster"
            ]
        except ClientError as error:
            if error_code(error) != "ResourceNotFoundException":
                raise
            return None
        return found


def error_code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
