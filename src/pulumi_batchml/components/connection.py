"""How a platform reaches its cluster, and takes what callers and other stacks know of it."""

import json
from typing import Any

import pulumi
from pulumi_kubernetes import Provider

from pulumi_batchml.aws import context
from pulumi_batchml.aws.access import kubeconfig as aws_kubeconfig
from pulumi_batchml.aws.context import EksCluster
from pulumi_batchml.components.base import reported
from pulumi_batchml.components.late_values import LateValues, as_ids
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.spec.cluster import FromStackSpec
from pulumi_batchml.spec.platform import PlatformSpec

Given = dict[str, Any]
"""Some of kubeconfig, subnets, security_groups and node_role, as Inputs."""


def outputs_of(name: str, source: FromStackSpec, parent: pulumi.Resource) -> Given:
    stack = pulumi.StackReference(name, source.name, pulumi.ResourceOptions(parent=parent))

    def output(key: str) -> pulumi.Output[Any]:
        def present(value: Any) -> Any:
            if not value:
                problem = f"cluster.fromStack: {source.name} has no output {key}, or it is empty"
                raise pulumi.RunError(f"{problem}\n  fix: export it there, or correct the name")
            return value

        return stack.get_output(key).apply(present)

    return {key: output(exported) for key, exported in source.outputs().items()}


def bind(given: Given, late: LateValues) -> None:
    for key, ref in (("subnets", context.SUBNETS), ("security_groups", context.SECURITY_GROUPS)):
        if key in given:
            late.give(ref, as_ids(given[key]))
    if "node_role" in given:
        role = pulumi.Output.from_input(given["node_role"])
        late.give(context.NODE_ROLE, role.apply(lambda name_or_arn: name_or_arn.rpartition("/")[2]))


def own_provider(
    name: str, spec: PlatformSpec, cluster: EksCluster, kubeconfig: Any, late: LateValues
) -> Provider:
    config, chosen = pulumi.Config("kubernetes"), None
    if spec.cluster.mode != "create":
        kubeconfig = config.get_secret("kubeconfig") if kubeconfig is None else kubeconfig
        chosen = spec.cluster.context or config.get("context")
    if spec.cluster.mode == "sandbox":
        with reported():
            kubeconfig, chosen = str(SandboxHome.default().running_kubeconfig()), None
    elif kubeconfig is None and spec.logs_in_by_aws(has_context=chosen is not None):
        profile = pulumi.Config("aws").get("profile")
        kubeconfig, chosen = late.resolve(aws_kubeconfig(cluster, profile)), None
    elif isinstance(kubeconfig, pulumi.Output):  # pulumi-eks exports it as an object.
        kubeconfig = kubeconfig.apply(lambda k: json.dumps(k) if isinstance(k, dict) else k)
    return Provider(
        name,
        kubeconfig=kubeconfig,
        context=chosen,
        # Without it, a changed kubeconfig replaces the provider and so every NodePool.
        cluster_identifier=spec.cluster.name,
        enable_config_map_mutable=True,
        opts=pulumi.ResourceOptions(parent=late.owner),
    )
