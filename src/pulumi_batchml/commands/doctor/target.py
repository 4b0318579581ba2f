"""The cluster and the account, each asked for a thing at most once."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError

from pulumi_batchml.check.analysis.snapshot import Snapshot, planned_entries
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, name_of
from pulumi_batchml.core.model.plan import Plan
from pulumi_batchml.core.release import installations
from pulumi_batchml.locations import SANDBOX_PROJECT, SANDBOX_STACK, SandboxHome
from pulumi_batchml.plan.aws.access import kubeconfig_text
from pulumi_batchml.plan.ownership import Owner
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import all_pools
from pulumi_batchml.spec.stack_file import SECRET, Stack, project_of


class Target:
    """What a stack would be deployed to. `context` stands for the stack's own."""

    def __init__(
        self,
        stack: Stack,
        context: str | None = None,
        session: Any = None,
        *,
        plan: Plan | None = None,
        attempts: int = 2,
    ) -> None:
        self.spec, self._stack, self._given_session = stack.spec, stack, session
        self.plan = plan or render_platform(stack.spec, {})
        retries = {"mode": "standard", "total_max_attempts": attempts}
        self._config = Config(connect_timeout=5, read_timeout=20, retries=retries)
        self._chosen_context = context
        self._context = stack.spec.cluster.context or stack.settings.get("kubernetes:context")
        self._clients: dict[str, Any] = {}
        self._lists: dict[tuple[str, str], list[Manifest]] = {}

    @cached_property
    def pools(self) -> dict[str, PoolSpec]:
        """With their helper pools."""
        return all_pools(self.spec.pools)

    @cached_property
    def node_classes(self) -> dict[str, Manifest]:
        """As they are rendered, overrides included, by their names."""
        return {name_of(obj): obj for obj in self.plan.objects() if obj["kind"] == "EC2NodeClass"}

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

    def crd(self, name: str) -> Manifest | None:
        return self.api.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)

    def has_installed(self, controller: str) -> bool:
        """Whether the namespace of that scheduler or operator is there, and the platform's."""
        home = installations()[controller].namespace
        namespaces = self.objects("v1", "Namespace")
        return any(name_of(one) == home and self.is_ours(one) for one in namespaces)

    @cached_property
    def owner(self) -> Owner:
        """The stack, without its state. A sandbox deploys it in a project of its own."""
        stack = self._stack.path.stem.removeprefix("Pulumi.")
        own = f"{project_of(self._stack.path) or SANDBOX_PROJECT}/{stack}"
        copies = [SANDBOX_STACK, *([stack] if self.spec.cluster.mode == "sandbox" else [])]
        return Owner(f"{own}/platform", stacks=[own, *(f"{SANDBOX_PROJECT}/{s}" for s in copies)])

    def is_ours(self, obj: Manifest) -> bool:
        """Whether the platform deployed this namespace or CRD of a controller."""
        return self.owner.owns(obj, obj, lambda: self.objects("v1", "Namespace"))

    @cached_property
    def running(self) -> Snapshot:
        """The cluster's controllers."""
        return Snapshot(planned_entries(self.objects("apps/v1", "Deployment")))

    @cached_property
    def _session(self) -> Any:
        settings = self._stack.settings
        # Pulumi's provider reads AWS_REGION, and boto3 does not.
        region = settings.get("aws:region") or os.environ.get("AWS_REGION") or None
        return self._given_session or boto3.Session(
            region_name=region, profile_name=settings.get("aws:profile")
        )

    @property
    def asks_for_mfa(self) -> bool:
        """Whether boto3 would prompt at the terminal for its first call."""
        profile = botocore.session.Session(profile=self._stack.settings.get("aws:profile"))
        return {"role_arn", "mfa_serial"} <= set(profile.get_scoped_config())

    @property
    def region(self) -> str:
        return str(self._session.region_name)

    def aws(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self._session.client(service, config=self._config)
        return self._clients[service]

    def ec2(self, operation: str, key: str, **filters: list[str]) -> Iterator[Manifest]:
        """Every page. Filters find nothing where ids would fail the whole call."""
        wanted = [{"Name": name, "Values": values} for name, values in filters.items()]
        options = {"LocationType": "availability-zone"} if "offerings" in operation else {}
        for page in self.aws("ec2").get_paginator(operation).paginate(Filters=wanted, **options):
            yield from page.get(key) or ()

    @cached_property
    def caller(self) -> str:
        """The ARN of whoever deploys."""
        return str(self.aws("sts").get_caller_identity()["Arn"])

    @cached_property
    def reservations(self) -> dict[str, Manifest]:
        """The account's own and those shared with it, by id."""
        listed = self.ec2("describe_capacity_reservations", "CapacityReservations")
        return {one["CapacityReservationId"]: one for one in listed}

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
