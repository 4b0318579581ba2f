"""The components as a Pulumi plugin. Each class here only turns arguments into specs."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

import pulumi
from pulumi.provider.experimental import component_provider_host

from pulumi_batchml.components import (
    controllers,
    federation,
    guard,
    job,
    karmada,
    karpenter,
    platform,
    pool,
    team,
)
from pulumi_batchml.components import plugin_args as arguments
from pulumi_batchml.components.base import PACKAGE, reported
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import (
    DevicePluginsSpec,
    GuardSpec,
    OperatorSpec,
    SchedulerSpec,
)
from pulumi_batchml.spec.federation import FederationSpec
from pulumi_batchml.spec.karpenter import KarpenterSpec
from pulumi_batchml.spec.mirror import MirrorSpec
from pulumi_batchml.spec.parse import SpecT, parse_spec
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.team import TeamSpec

Options = pulumi.ResourceOptions | None

_SPEC_OF: dict[str, type[Spec]] = {
    "karpenter": KarpenterSpec,
    "mirror": MirrorSpec,
    "platform": PlatformSpec,
    "scheduler": SchedulerSpec,
    "system_nodes": SystemNodesSpec,
}
_SPEC_OF_EACH: dict[str, type[Spec]] = {
    "platforms": PlatformSpec,
    "pools": PoolSpec,
    "teams": TeamSpec,
}


class BatchPlatform(platform.BatchPlatform):
    """A whole platform: pools, scheduler, operators, guard and teams."""

    namespaces: pulumi.Output[list[str]]
    """The teams' namespaces."""
    pool_names: pulumi.Output[list[str]]
    """The pools' names."""

    def __init__(self, name: str, args: arguments.BatchPlatformArgs, opts: Options = None) -> None:
        spec = _parse(PlatformSpec, args["spec"], "spec")
        given: dict[str, Any] = {key: value for key, value in args.items() if key != "spec"}
        super().__init__(name, spec, opts, **given)


class Karpenter(karpenter.Karpenter):
    """Karpenter on an EKS cluster, with its roles and interruption queue."""

    node_role: pulumi.Output[str]
    """The name of the role that its nodes take, once it is ready."""

    def __init__(self, name: str, args: arguments.KarpenterArgs, opts: Options = None) -> None:
        spec = _own(KarpenterSpec, name, args)
        super().__init__(name, spec, opts=opts, **_rest(args, KarpenterSpec))


class GangPool(pool.GangPool):
    """A Karpenter NodePool, of the resource's name, that never takes a running gang's node."""

    pool_name: pulumi.Output[str]
    """The pool's name, once it is ready."""

    def __init__(self, name: str, args: arguments.GangPoolArgs, opts: Options = None) -> None:
        super().__init__(name, _own(PoolSpec, name, args), opts=opts, **_rest(args, PoolSpec))


class Team(team.Team):
    """A namespace of the resource's name, access to it, and the team's queues."""

    namespace: pulumi.Output[str]
    """The namespace's name, once it is ready."""

    def __init__(self, name: str, args: arguments.TeamArgs, opts: Options = None) -> None:
        super().__init__(name, _own(TeamSpec, name, args), opts=opts, **_rest(args, TeamSpec))


class GangScheduler(controllers.GangScheduler):
    """A scheduler that admits whole gangs before their nodes exist, and evicts nothing."""

    def __init__(self, name: str, args: arguments.GangSchedulerArgs, opts: Options = None) -> None:
        spec = _own(SchedulerSpec, name, args)
        super().__init__(name, spec, opts=opts, **_rest(args, SchedulerSpec))


class JobOperator(controllers.JobOperator):
    """A job operator that makes each job one gang. The scheduler must be installed first."""

    def __init__(self, name: str, args: arguments.JobOperatorArgs, opts: Options = None) -> None:
        spec = _own(OperatorSpec, name, args)
        super().__init__(name, spec, opts=opts, **_rest(args, OperatorSpec))


class DevicePlugins(controllers.DevicePlugins):
    """The NVIDIA and EFA device plugins that the pools need, on those pools' nodes only."""

    def __init__(self, name: str, args: arguments.DevicePluginsArgs, opts: Options = None) -> None:
        spec = _own(DevicePluginsSpec, name, args)
        super().__init__(name, spec, opts=opts, **_rest(args, DevicePluginsSpec))


class GangGuard(guard.GangGuard):
    """The webhook that lets gangs start on warm nodes, and the policies that hold quotas apart."""

    def __init__(self, name: str, args: arguments.GangGuardArgs, opts: Options = None) -> None:
        super().__init__(name, _own(GuardSpec, name, args), opts=opts, **_rest(args, GuardSpec))


class GangJob(job.GangJob):
    """A plain job, as batchml prepare leaves it. One that could never start fails the preview."""

    job_name: pulumi.Output[str]
    """The job's name, once it is submitted."""
    namespace: pulumi.Output[str]
    """Its team's namespace."""

    def __init__(self, name: str, args: arguments.GangJobArgs, opts: Options = None) -> None:
        rest = _rest(args, Spec)
        if ("job" in rest) == ("file" in rest):
            raise pulumi.RunError(f"GangJob {name}: needs one job\n  fix: give either job or file")
        given = _whole_numbers(rest.pop("job")) if "job" in rest else rest.pop("file")
        super().__init__(name, given, opts=opts, **rest)


class Federation(federation.Federation):
    """Platforms behind one Karmada, which sends each gang whole to a member that can run it."""

    member_names: pulumi.Output[list[str]]
    """The members' names."""
    namespaces: pulumi.Output[list[str]]
    """The teams' namespaces on the control plane."""

    def __init__(self, name: str, args: arguments.FederationArgs, opts: Options = None) -> None:
        rest = _rest(args, Spec)
        super().__init__(name, _parse(FederationSpec, rest.pop("spec"), "spec"), opts, **rest)


class KarmadaInterpreters(karmada.KarmadaInterpreters):
    """What Karmada needs in order to size gang jobs, carry what they mount, and report them."""

    def __init__(
        self, name: str, args: arguments.KarmadaInterpretersArgs, opts: Options = None
    ) -> None:
        super().__init__(name, opts=opts, **_rest(args, Spec))


def serve() -> None:
    components: list[type[pulumi.ComponentResource]] = [
        BatchPlatform,
        DevicePlugins,
        Federation,
        GangGuard,
        GangJob,
        GangPool,
        GangScheduler,
        JobOperator,
        KarmadaInterpreters,
        Karpenter,
        Team,
    ]
    component_provider_host(components, name=PACKAGE, version=metadata.version("pulumi-batchml"))


def _own(model: type[SpecT], name: str, args: Mapping[str, Any]) -> SpecT:
    fields = model.model_fields
    return _parse(model, {fields[k].alias: v for k, v in args.items() if k in fields}, name)


def _rest(args: Mapping[str, Any], model: type[SpecT]) -> dict[str, Any]:
    given = {key: value for key, value in args.items() if value is not None}
    return {k: _convert(k, value) for k, value in given.items() if k not in model.model_fields}


def _convert(key: str, value: Any) -> Any:
    if key in _SPEC_OF:
        return _parse(_SPEC_OF[key], value, key)
    if key in _SPEC_OF_EACH:
        return {k: _parse(_SPEC_OF_EACH[key], item, f"{key}.{k}") for k, item in value.items()}
    if key == "operators":
        return [_parse(OperatorSpec, item, key) for item in value]
    return _whole_numbers(value) if key == "priorities" else value


def _whole_numbers(value: Any) -> Any:
    """Every number arrives as a float."""
    if isinstance(value, Mapping):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _parse(model: type[SpecT], value: Any, key: str) -> SpecT:
    with reported():
        return parse_spec(model, _whole_numbers(value), key)
