"""The Pulumi programs of the local AWS. Their charts come from the sandbox's folder."""

import json

import pulumi

import pulumi_batchml
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.spec.parse import parse_platform
from pulumi_batchml.spec.platform import PlatformSpec


def run_stack() -> None:
    """The product's own program."""
    pulumi.runtime.register_stack_transformation(_with_local_chart)
    pulumi_batchml.run_stack()


def run_existing() -> None:
    """Installs the controllers that a stack finds in its cluster, and is its `fromStack`."""
    pulumi.runtime.register_stack_transformation(_with_local_chart)
    _install(parse_platform(json.loads(pulumi.Config("batchml").require("platform")), None))
    for key, value in pulumi.Config().require_object("outputs").items():
        pulumi.export(key, value)


def _install(spec: PlatformSpec) -> None:
    nodes, scheduler = spec.cluster.controller_nodes, spec.scheduler
    installed = {"mode": "install"}
    if spec.karpenter.mode == "existing":
        pulumi_batchml.Karpenter(
            "existing",
            spec.karpenter.model_copy(update=installed),
            cluster_name=spec.cluster.name,
            identity=spec.cluster.identity,
            system_nodes=nodes,
        )
    if spec.device_plugins.mode == "existing":
        pulumi_batchml.DevicePlugins("existing-devices", pools=spec.pools)
    first = []
    if scheduler.mode == "existing":
        first.append(
            pulumi_batchml.GangScheduler(
                "existing-scheduler",
                scheduler.model_copy(update=installed),
                pools=spec.pools,
                teams=spec.teams,
                system_nodes=nodes,
            )
        )
    for operator in [one for one in spec.operators if one.mode == "existing"]:
        pulumi_batchml.JobOperator(
            f"existing-{operator.name}",
            operator.model_copy(update=installed),
            scheduler=scheduler,
            namespaces=[""],  # All of them: the teams' do not exist yet.
            system_nodes=nodes,
            opts=pulumi.ResourceOptions(depends_on=first),
        )


def _with_local_chart(
    args: pulumi.ResourceTransformationArgs,
) -> pulumi.ResourceTransformationResult | None:
    if args.type_ != "kubernetes:helm.sh/v3:Release":
        return None
    chart = str(SandboxHome.default().charts / str(args.props["name"]))
    local = {"chart": chart, "version": None, "repository_opts": None}
    return pulumi.ResourceTransformationResult({**args.props, **local}, args.opts)
