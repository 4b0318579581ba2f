"""BatchPlatform."""

from pathlib import Path

import pulumi
from pulumi_kubernetes import Provider

from pulumi_batchml.components.base import (
    ANY_KUBERNETES_TYPE,
    PACKAGE,
    PartComponent,
    reported,
    warn,
)
from pulumi_batchml.components.controllers import DevicePlugins, GangScheduler, JobOperator
from pulumi_batchml.components.guard import GangGuard
from pulumi_batchml.components.pool import GangPool
from pulumi_batchml.components.team import Team
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.jobs.preflight import checked_plan
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.model.plan import Part
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.cluster import ClusterSpec
from pulumi_batchml.spec.platform import PlatformSpec


class BatchPlatform(pulumi.ComponentResource):
    """A whole platform: pools, scheduler, operators, guard and teams.

    The spec and its teams' jobs are checked before anything is registered. Without a Kubernetes
    provider in `opts` it makes its own, from `kubeconfig` and `cluster.context`, or for the
    sandbox. With one, `kubeconfig` serves only the guard's test, in place of the provider's.
    """

    namespaces: pulumi.Output[list[str]]
    pool_names: pulumi.Output[list[str]]

    def __init__(
        self,
        name: str,
        spec: PlatformSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        kubeconfig: pulumi.Input[str] | None = None,
    ) -> None:
        with reported():
            checked = checked_plan(spec, Path())
        warn(checked.warnings)
        super().__init__(f"{PACKAGE}:index:BatchPlatform", name, {"spec": spec.as_config()}, opts)
        provider = self.get_provider(ANY_KUBERNETES_TYPE)
        if provider is None:  # The guard's test then takes the kubeconfig from the provider.
            provider, kubeconfig = self._own_provider(name, spec.cluster, kubeconfig), None

        made: dict[str, PartComponent] = {}
        for part in checked.plan.parts:
            component, part_spec = _component_for(part, spec)
            earlier = [made[key] for key in part.after]
            child = pulumi.ResourceOptions(parent=self, providers=[provider], depends_on=earlier)
            made[part.key] = component.from_part(f"{name}-{part.name}", part, part_spec, child)

        pools = [part.pool_name for part in made.values() if isinstance(part, GangPool)]
        teams = [part.namespace for part in made.values() if isinstance(part, Team)]
        (guard,) = (part for part in made.values() if isinstance(part, GangGuard))
        guard.test_after([*pools, *teams], spec.scheduler, spec.guard, kubeconfig)

        self.pool_names = pulumi.Output.all(*pools)
        self.namespaces = pulumi.Output.all(*teams)
        self.register_outputs({"poolNames": self.pool_names, "namespaces": self.namespaces})

    def _own_provider(
        self, name: str, cluster: ClusterSpec, kubeconfig: pulumi.Input[str] | None
    ) -> Provider:
        config = pulumi.Config("kubernetes")
        kubeconfig = config.get_secret("kubeconfig") if kubeconfig is None else kubeconfig
        context = cluster.context or config.get("context")
        if cluster.mode == "sandbox":
            with reported():
                kubeconfig, context = str(_sandbox_kubeconfig()), None
        return Provider(
            name,
            kubeconfig=kubeconfig,
            context=context,
            # Without it, a changed kubeconfig replaces the provider and so every NodePool.
            cluster_identifier=cluster.name,
            enable_config_map_mutable=True,
            opts=pulumi.ResourceOptions(parent=self),
        )


def _sandbox_kubeconfig() -> Path:
    path = SandboxHome.default().kubeconfig
    if not path.is_file():
        raise BatchmlError("cluster.mode is sandbox, but none runs\n  fix: batchml sandbox up")
    return path


def _component_for(part: Part, spec: PlatformSpec) -> tuple[type[PartComponent], Spec]:
    match part.component:
        case "GangPool":
            return GangPool, spec.pools[part.name]
        case "Team":
            return Team, spec.teams[part.name]
        case "JobOperator":
            return JobOperator, next(o for o in spec.operators if o.name == part.name)
        case "GangScheduler":
            return GangScheduler, spec.scheduler
        case "GangGuard":
            return GangGuard, spec.guard
        case _:
            return DevicePlugins, spec.device_plugins
