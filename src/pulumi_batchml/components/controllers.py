"""The components that install a controller."""

from collections.abc import Mapping
from pathlib import Path

import pulumi

from pulumi_batchml.components.base import PartComponent, reported, specs_of
from pulumi_batchml.components.pool import Pools
from pulumi_batchml.render.parts import device_plugins_part, operator_part, scheduler_part
from pulumi_batchml.render.platform import load_upstream
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.pool import PoolSpec


class GangScheduler(PartComponent):
    """A scheduler that admits whole gangs before their nodes exist, and evicts nothing."""

    def __init__(
        self,
        name: str,
        spec: SchedulerSpec | None = None,
        *,
        priorities: Mapping[str, int] | None = None,
        system_nodes: SystemNodesSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        spec = spec or SchedulerSpec()
        part = scheduler_part(spec, system_nodes or SystemNodesSpec(), priorities or {})
        self._deploy(name, part, spec, opts)


class JobOperator(PartComponent):
    """A job operator that makes each job one gang. The scheduler must be installed first."""

    def __init__(
        self,
        name: str,
        spec: OperatorSpec | None = None,
        *,
        scheduler: SchedulerSpec | None = None,
        system_nodes: SystemNodesSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        spec = spec or OperatorSpec()
        with reported():
            upstream = load_upstream(spec, Path())
        nodes = system_nodes or SystemNodesSpec()
        part = operator_part(spec, upstream, scheduler or SchedulerSpec(), nodes)
        self._deploy(name, part, spec, opts)


class DevicePlugins(PartComponent):
    """The NVIDIA and EFA device plugins that the pools need, on those pools' nodes only."""

    def __init__(
        self,
        name: str,
        *,
        pools: Pools,
        gpu_metrics: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        part = device_plugins_part(specs_of(pools, PoolSpec).values(), metrics=gpu_metrics)
        self._deploy(name, part, None, opts)
