"""BatchPlatform."""

import asyncio
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.components import connection, log
from pulumi_batchml.components.account_precondition import account_is_ready
from pulumi_batchml.components.base import (
    ANY_KUBERNETES_TYPE,
    PACKAGE,
    Access,
    PartComponent,
    provider_access,
    reported,
    warn,
)
from pulumi_batchml.components.claim import claim_of
from pulumi_batchml.components.controllers import ControllerPart, warn_of_gaps
from pulumi_batchml.components.default_tags import with_default_tags
from pulumi_batchml.components.device_plugin_precondition import plugins_reach
from pulumi_batchml.components.guard import GuardPart, warn_of_reconciler
from pulumi_batchml.components.home_zones import home_zones
from pulumi_batchml.components.late_values import LateValues
from pulumi_batchml.components.log_group import adopting_leftover
from pulumi_batchml.components.mocks import is_mocked
from pulumi_batchml.components.pool import PoolPart
from pulumi_batchml.components.replacement_precondition import Replacement
from pulumi_batchml.components.state import deployed_children, read_state
from pulumi_batchml.components.takeover_precondition import (
    deletes_no_adopted_namespace,
    takes_only_its_own,
    takes_only_its_own_through,
)
from pulumi_batchml.components.team import TeamPart
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import Part, Plan
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.errors import InputError
from pulumi_batchml.messages import with_fix
from pulumi_batchml.plan.aws.api_access import api_access_notes
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.foundation import render_foundation
from pulumi_batchml.plan.render.queues import derive_queue
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.cluster import OF_CLUSTER, ClusterSpec
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_spec
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.shares import all_shares

Ids = pulumi.Input[Sequence[pulumi.Input[str]]]

_TYPE = f"{PACKAGE}:index:BatchPlatform"
_MADE_BEFORE_LOGIN = ("EksCluster", "ClusterAccess")
_NOT_ISOLATED = (
    "isolation is not set, so a team's members can run privileged pods and mount a node's files, "
    "and so reach its IAM role; reach other teams' pods; and make any number of objects\n"
    "  fix: set isolation: strict, or isolation: none to accept that"
)


class BatchPlatform(pulumi.ComponentResource):
    """A whole platform: pools, scheduler, operators, guard and teams, and if asked their cluster.

    The spec and its teams' jobs are checked before anything is registered. Without a Kubernetes
    provider in `opts` it makes its own, from `kubeconfig` and `cluster.context`, or for the
    sandbox. With one, `kubeconfig` serves only its own reads of the cluster. A cluster that it
    creates always gets its own provider. `cluster_name`, `subnets` and `security_groups` stand for
    the spec's.
    """

    namespaces: pulumi.Output[list[str]]
    """The teams' namespaces."""
    pool_names: pulumi.Output[list[str]]
    """The pools' names."""
    cluster_name: pulumi.Output[str]
    """The cluster's name in EKS. What uses it waits for a cluster that is created here."""
    kubeconfig: pulumi.Output[str]
    """That of `provider`, as text or as a path. It is empty where kubectl's own is used."""
    context: pulumi.Output[str]
    """The context to use in `kubeconfig`. It is empty where that is the current one."""
    provider: pulumi.ProviderResource
    """The Kubernetes provider that it deploys with, for resources of your own in the cluster."""
    team_roles: pulumi.Output[dict[str, str]]
    """The ARN of the IAM role of each team that has buckets, by the team's name."""

    def __init__(
        self,
        name: str,
        spec: PlatformSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        cluster_name: pulumi.Input[str] | None = None,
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
            spec = spec if cluster_name is None else _with_cluster_name(spec, cluster_name)
            planned = _with_late_network(spec, given)
            homes = home_zones(spec.pools.values(), _TYPE, name, opts)
            checked = checked_plan(planned, Path(), homes)
            self._state, parent = read_state(), opts.parent if opts else None
            self._deployed = deployed_children(self._state or [], _TYPE, name, parent)
            self._replacement = Replacement(spec.cluster, self._deployed)
        self._claim = claim_of(_TYPE, name, opts, self._state)
        deletes_no_adopted_namespace(checked.plan, self._claim)
        warn(checked.warnings)
        self._prefix, self._spec, self._late = name, spec, LateValues(spec.cluster.name)
        self._late.check(spec, PLATFORM_KEY)
        inputs = {"spec": self._late.resolve(spec.as_config()), **self._claim.inputs}
        super().__init__(_TYPE, name, inputs, opts)
        if spec.isolation is None:
            log.warn(with_fix(_NOT_ISOLATED), self)
        self._late.owner = self
        self._made: dict[str, PartComponent] = {}
        if spec.cluster.from_stack and spec.cluster.mode == "existing":
            given = connection.outputs_of(name, spec.cluster.from_stack, self) | given
        connection.bind(given, self._late)
        self._deploy(with_default_tags(checked.plan, self), given.get("kubeconfig"))

    @cached_property
    def vpc_id(self) -> pulumi.Output[str]:
        """The cluster's VPC. EKS is asked for an existing one's. It is empty in the sandbox."""
        vpc = "" if self._spec.cluster.mode == "sandbox" else self._late.resolve(self._vpc)
        return pulumi.Output.from_input(vpc)

    def _deploy(self, plan: Plan, kubeconfig: Any) -> None:
        spec, base = self._spec, render_foundation(self._spec)
        self._vpc = base.nodes.cluster.vpc
        # A preview changes nothing, so it goes on while others are asked, and fails after.
        is_update = not pulumi.runtime.is_dry_run()
        self._checked = [account_is_ready(spec, plan, self, self._state)]
        first = self._replacement.is_not_implied(self._late, bool(plan.aws_resources()))
        first += self._checked if is_update else []

        leftover = (
            adopting_leftover(spec.cluster.name, self._deployed, self) if base.cluster else []
        )
        for part in plan.parts:
            if part.component in _MADE_BEFORE_LOGIN:
                options = pulumi.ResourceOptions(depends_on=[*first], transformations=leftover)
                self._register(part, options)
        provider = None if base.cluster else self.get_provider(ANY_KUBERNETES_TYPE)
        makes_kubeconfig = provider is None and connection.makes_kubeconfig(spec, kubeconfig)
        is_providers_way = provider is not None and kubeconfig is None
        kubeconfig_of_reads = None if provider is None else kubeconfig
        provider, access = self._connect(provider, base.nodes.cluster, kubeconfig, first)
        self.provider, self._access = provider, access
        config = connection.as_text(pulumi.Output.from_input(access[0])).apply(
            lambda one: one or ""
        )
        # One that is made here holds no credential.
        self.kubeconfig = config if makes_kubeconfig else pulumi.Output.secret(config)
        self.context = pulumi.Output.from_input(access[1]).apply(lambda one: one or "")
        made_first = (last.urn for part in self._made.values() for last in part._last_stage)
        name = self._late.resolve(spec.cluster.name)
        self.cluster_name = pulumi.Output.all(name, *made_first).apply(lambda known: known[0])

        if not is_mocked():
            only_its_own = (
                takes_only_its_own_through(provider, plan, self._claim, after=access[0])
                if is_providers_way
                else takes_only_its_own(plan, access, self._claim)
            )
            self._checked.append(only_its_own)
            first += [only_its_own] if is_update else []
        before_pools = []
        if spec.device_plugins.mode == "existing" and not is_mocked():
            needs_any = spec.cluster.mode != "sandbox"
            before_pools.append(plugins_reach(plan, access, needs_any=needs_any))
        if spec.cluster.mode == "existing":
            toleration = json.dumps(labels.TOLERATION)
            log.info(f"DaemonSets that the pools' nodes need must tolerate {toleration}", self)
        queues = [derive_queue(share) for share in all_shares(spec.pools, spec.teams)]
        of_scheduler = SCHEDULERS[spec.scheduler.name].notes(spec.scheduler, queues)
        for note in (*of_scheduler, *api_access_notes(spec)):
            log.info(note, self)
        warn_of_reconciler(spec.guard, spec.scheduler, self)
        warn_of_gaps(spec.scheduler, [one.name for one in spec.operators], self)
        for part in plan.parts[len(self._made) :]:
            waits = [*first, *before_pools] if part.component == "GangPool" else first
            options = pulumi.ResourceOptions(providers=[provider], depends_on=[*waits])
            self._register(part, options, access)

        made = self._made.values()
        pools = [part.pool_name for part in made if isinstance(part, PoolPart)]
        teams = [part.namespace for part in made if isinstance(part, TeamPart)]
        (guard,) = (part for part in made if isinstance(part, GuardPart))
        guard.test_after([*pools, *teams], spec.scheduler, spec.guard, kubeconfig_of_reads)

        # The plugin's host waits only for outputs, and would end a preview before the checks do.
        checked = asyncio.gather(*(one.future() for one in self._checked))
        self.pool_names = pulumi.Output.all(checked, *pools).apply(lambda values: values[1:])
        self.namespaces = pulumi.Output.all(*teams)
        self.outputs: dict[str, Any] = {"poolNames": self.pool_names, "namespaces": self.namespaces}
        roles = {
            p._name_in_cluster: p.role_arn for p in made if isinstance(p, TeamPart) and p.role_arn
        }
        self.team_roles = pulumi.Output.all(*roles.values()).apply(
            lambda arns: dict(zip(roles, arns, strict=True))
        )
        if roles:
            self.outputs["teamRoles"] = roles
        if base.cluster:
            made_here = {"vpcId": base.nodes.cluster.vpc, "nodeSecurityGroup": base.security_group}
            self.outputs |= self._late.resolve(made_here)
        if makes_kubeconfig:  # For a federation, which joins it by this output.
            self.outputs["kubeconfig"] = provider_access(provider)[0]
        self.register_outputs(self.outputs)

    def _connect(
        self,
        given: pulumi.ProviderResource | None,
        cluster: EksCluster,
        kubeconfig: Any,
        first: Sequence[pulumi.Output[Any]],
    ) -> tuple[pulumi.ProviderResource, Access]:
        """The provider and the way in for our own reads, both after the parts made so far."""
        spec = self._spec
        if given is None:
            access = connection.own_access(spec, cluster, kubeconfig, self._late)
        else:
            access = provider_access(given) if kubeconfig is None else (kubeconfig, None)
        earlier = [last for part in self._made.values() for last in part._last_stage]
        admitted = connection.once_admitted(access, earlier, bool(spec.cluster.admins))
        if given is not None:
            return given, admitted
        # A provider that is refused when it starts takes the cluster for unreachable to the end.
        waits: list[Any] = [*first, *earlier]
        waits += [admitted[0].apply(lambda _: None)] if earlier else []
        options = pulumi.ResourceOptions(parent=self, depends_on=waits)
        name = self._late.resolve(spec.cluster.name)
        return connection.own_provider(self._prefix, name, access, options), admitted

    def _register(
        self, part: Part, opts: pulumi.ResourceOptions, access: Access | None = None
    ) -> None:
        component, spec = _component_for(part, self._spec)
        beside = self._replacement.transformations()
        opts = opts.merge(pulumi.ResourceOptions(parent=self, transformations=beside))
        after = [self._made[key] for key in part.after]
        name = f"{self._prefix}-{part.name}"
        self._made[part.key] = component(
            name, part, spec, opts, self._late, after, access, self._claim
        )


def _with_cluster_name(spec: PlatformSpec, name: pulumi.Input[str]) -> PlatformSpec:
    given = name if isinstance(name, str | pulumi.Output) else pulumi.Output.concat(name)
    cluster = parse_spec(ClusterSpec, spec.cluster.as_config() | {"name": given}, "cluster")
    return spec.model_copy(update={"cluster": cluster})


def _with_late_network(spec: PlatformSpec, given: connection.Given) -> PlatformSpec:
    """Rendered as the cluster's own ids are, which the arguments then stand in for."""
    if given and spec.cluster.mode == "create":
        raise InputError(f"cluster.mode create takes no {', '.join(given)}\n  fix: leave it out")
    late = {key: OF_CLUSTER for key in given if key != "kubeconfig"}
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update=late)})


def _component_for(part: Part, spec: PlatformSpec) -> tuple[type[PartComponent], Spec | None]:
    match part.component:
        case "GangPool":
            return PoolPart, spec.pools[part.name]
        case "Team":
            return TeamPart, spec.teams[part.name]
        case "JobOperator":
            return ControllerPart, next(o for o in spec.operators if o.name == part.name)
        case "GangScheduler":
            return ControllerPart, spec.scheduler
        case "GangGuard":
            return GuardPart, spec.guard
        case "DevicePlugins":
            return PartComponent, spec.device_plugins
        case _:
            return PartComponent, spec.autoscaler if part.component == "Karpenter" else None
