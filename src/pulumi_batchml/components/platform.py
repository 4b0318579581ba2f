"""BatchPlatform."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.components import connection
from pulumi_batchml.components.base import (
    ANY_KUBERNETES_TYPE,
    PACKAGE,
    PartComponent,
    is_mocked,
    provider_access,
    reported,
    warn,
)
from pulumi_batchml.components.controllers import (
    DevicePlugins,
    GangScheduler,
    JobOperator,
    warn_of_gaps,
)
from pulumi_batchml.components.guard import GangGuard
from pulumi_batchml.components.late_values import LateValues
from pulumi_batchml.components.plugin_gate import plugins_reach
from pulumi_batchml.components.pool import GangPool
from pulumi_batchml.components.takeover_gate import takes_only_its_own
from pulumi_batchml.components.team import Team
from pulumi_batchml.errors import InputError
from pulumi_batchml.jobs.preflight import checked_plan
from pulumi_batchml.model import marks
from pulumi_batchml.model.plan import Part, Plan
from pulumi_batchml.render.foundation import render_foundation
from pulumi_batchml.render.queues import derive_queue
from pulumi_batchml.schedulers.registry import SCHEDULERS
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.cluster import OF_CLUSTER
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.shares import all_shares

Ids = pulumi.Input[Sequence[pulumi.Input[str]]]


class BatchPlatform(pulumi.ComponentResource):
    """A whole platform: pools, scheduler, operators, guard and teams, and if asked their cluster.

    The spec and its teams' jobs are checked before anything is registered. Without a Kubernetes
    provider in `opts` it makes its own, from `kubeconfig` and `cluster.context`, or for the
    sandbox. With one, `kubeconfig` serves only its own reads of the cluster. A cluster that it
    creates always gets its own provider. `subnets` and `security_groups` stand for the spec's.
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
        subnets: Ids | None = None,
        security_groups: Ids | None = None,
    ) -> None:
        arguments = {
            "kubeconfig": kubeconfig,
            "subnets": subnets,
            "security_groups": security_groups,
        }
        given = {key: value for key, value in arguments.items() if value is not None}
        with reported():
            planned = _with_late_network(spec, given)
            checked = checked_plan(planned, Path())
        warn(checked.warnings)
        super().__init__(f"{PACKAGE}:index:BatchPlatform", name, {"spec": spec.as_config()}, opts)
        self._prefix, self._spec, self._late = name, spec, LateValues(spec.cluster.name)
        self._late.owner = self
        self._made: dict[str, PartComponent] = {}
        if spec.cluster.from_stack and spec.cluster.mode == "existing":
            given = connection.outputs_of(name, spec.cluster.from_stack, self) | given
        connection.bind(given, self._late)
        self._deploy(checked.plan, given.get("kubeconfig"))

    def _deploy(self, plan: Plan, kubeconfig: Any) -> None:
        spec, base = self._spec, render_foundation(self._spec)
        if base.cluster:
            self._register(plan.parts[0], pulumi.ResourceOptions())
        provider = None if base.cluster else self.get_provider(ANY_KUBERNETES_TYPE)
        makes_kubeconfig = provider is None and connection.makes_kubeconfig(spec, kubeconfig)
        takes_over = provider is None and not base.cluster and not is_mocked()
        if provider is None:
            cluster = base.nodes.cluster
            provider, access = connection.own_provider(
                self._prefix, spec, cluster, kubeconfig, self._late
            )
            kubeconfig = None
        else:
            access = provider_access(provider) if kubeconfig is None else (kubeconfig, None)
        self._kubernetes, self._access = provider, access

        self._checked = [takes_only_its_own(plan, access)] if takes_over else []
        # A preview changes nothing, so it goes on while the cluster is asked, and fails after.
        first = [] if pulumi.runtime.is_dry_run() else self._checked
        gates = []
        if spec.device_plugins.mode == "existing" and not is_mocked():
            gates.append(plugins_reach(plan, access, needs_any=spec.cluster.mode != "sandbox"))
        if spec.cluster.mode == "existing":
            toleration = json.dumps(marks.TOLERATION)
            pulumi.log.info(
                f"DaemonSets that the pools' nodes need must tolerate {toleration}", self
            )
        queues = [derive_queue(share) for share in all_shares(spec.pools, spec.teams)]
        for note in SCHEDULERS[spec.scheduler.name].notes(spec.scheduler, queues):
            pulumi.log.info(note, self)
        warn_of_gaps(spec.scheduler, [one.name for one in spec.operators], self)
        for part in plan.parts[len(self._made) :]:
            waits = [*first, *gates] if part.component == "GangPool" else first
            self._register(part, pulumi.ResourceOptions(providers=[provider], depends_on=waits))
            if isinstance(controller := self._made[part.key], GangScheduler | JobOperator):
                controller.keep_crds(part, access)

        made = self._made.values()
        pools = [part.pool_name for part in made if isinstance(part, GangPool)]
        teams = [part.namespace for part in made if isinstance(part, Team)]
        (guard,) = (part for part in made if isinstance(part, GangGuard))
        guard.test_after([*pools, *teams], spec.scheduler, spec.guard, kubeconfig)

        self.pool_names = pulumi.Output.all(*pools)
        self.namespaces = pulumi.Output.all(*teams)
        self.outputs: dict[str, Any] = {"poolNames": self.pool_names, "namespaces": self.namespaces}
        if roles := {
            p._name_in_cluster: p.role_arn for p in made if isinstance(p, Team) and p.role_arn
        }:
            self.outputs["teamRoles"] = roles
        if base.cluster:
            made_here = {"vpcId": base.nodes.cluster.vpc, "nodeSecurityGroup": base.security_group}
            self.outputs |= self._late.resolve(made_here)
        if makes_kubeconfig:  # For a federation, which joins it by this output.
            self.outputs["kubeconfig"] = provider_access(provider)[0]
        self.register_outputs(self.outputs)

    def _register(self, part: Part, opts: pulumi.ResourceOptions) -> None:
        component, spec = _component_for(part, self._spec)
        opts = opts.merge(pulumi.ResourceOptions(parent=self))
        after = [self._made[key] for key in part.after]
        name = f"{self._prefix}-{part.name}"
        self._made[part.key] = component.from_part(name, part, spec, opts, self._late, after)


def _with_late_network(spec: PlatformSpec, given: connection.Given) -> PlatformSpec:
    """Rendered as the cluster's own ids are, which the arguments then stand in for."""
    if given and spec.cluster.mode == "create":
        raise InputError(f"cluster.mode create takes no {', '.join(given)}\n  fix: leave it out")
    late = {key: OF_CLUSTER for key in given if key != "kubeconfig"}
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update=late)})


def _component_for(part: Part, spec: PlatformSpec) -> tuple[type[PartComponent], Spec | None]:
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
        case "DevicePlugins":
            return DevicePlugins, spec.device_plugins
        case _:
            return PartComponent, spec.autoscaler if part.component == "Karpenter" else None
