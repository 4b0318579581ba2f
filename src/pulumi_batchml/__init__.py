"""Batch ML platforms on EKS, as Pulumi components.

Names are imported on first use, so that the command line does not pay for Pulumi's import.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from pulumi_batchml.moved import OldPaths

if TYPE_CHECKING:
    from pulumi_batchml.components.controllers import DevicePlugins, GangScheduler, JobOperator
    from pulumi_batchml.components.guard import GangGuard
    from pulumi_batchml.components.job import GangJob
    from pulumi_batchml.components.karpenter import Karpenter
    from pulumi_batchml.components.platform import BatchPlatform
    from pulumi_batchml.components.pool import GangPool
    from pulumi_batchml.components.program import run_stack
    from pulumi_batchml.components.team import Team
    from pulumi_batchml.integrations.karmada.components.control_plane import KarmadaInterpreters
    from pulumi_batchml.integrations.karmada.components.federation import Federation
    from pulumi_batchml.spec.cluster import ClusterSpec, FromStackSpec, NetworkSpec, SystemNodesSpec
    from pulumi_batchml.spec.controllers import (
        DevicePluginsSpec,
        GuardSpec,
        OperatorSpec,
        SchedulerSpec,
    )
    from pulumi_batchml.spec.federation import (
        FederatedTeamSpec,
        FederationSpec,
        KarmadaSpec,
        MemberSpec,
    )
    from pulumi_batchml.spec.karpenter import KarpenterSpec
    from pulumi_batchml.spec.mirror import MirrorSpec
    from pulumi_batchml.spec.platform import PlatformSpec
    from pulumi_batchml.spec.pool import (
        DaemonSetAllowance,
        HelpersSpec,
        InstanceTypeSpec,
        PoolSpec,
        ReservationSpec,
    )
    from pulumi_batchml.spec.team import BucketSpec, FsxSpec, GpuQuotaSpec, TeamSpec, VolumeSpec

sys.meta_path.append(OldPaths())

_MODULES = {
    "BatchPlatform": "components.platform",
    "BucketSpec": "spec.team",
    "ClusterSpec": "spec.cluster",
    "DaemonSetAllowance": "spec.pool",
    "DevicePlugins": "components.controllers",
    "DevicePluginsSpec": "spec.controllers",
    "FederatedTeamSpec": "spec.federation",
    "Federation": "integrations.karmada.components.federation",
    "FederationSpec": "spec.federation",
    "FromStackSpec": "spec.cluster",
    "FsxSpec": "spec.team",
    "GangGuard": "components.guard",
    "GangJob": "components.job",
    "GangPool": "components.pool",
    "GangScheduler": "components.controllers",
    "GpuQuotaSpec": "spec.team",
    "GuardSpec": "spec.controllers",
    "HelpersSpec": "spec.pool",
    "InstanceTypeSpec": "spec.pool",
    "JobOperator": "components.controllers",
    "KarmadaInterpreters": "integrations.karmada.components.control_plane",
    "KarmadaSpec": "spec.federation",
    "Karpenter": "components.karpenter",
    "KarpenterSpec": "spec.karpenter",
    "MemberSpec": "spec.federation",
    "MirrorSpec": "spec.mirror",
    "NetworkSpec": "spec.cluster",
    "OperatorSpec": "spec.controllers",
    "PlatformSpec": "spec.platform",
    "PoolSpec": "spec.pool",
    "ReservationSpec": "spec.pool",
    "SchedulerSpec": "spec.controllers",
    "SystemNodesSpec": "spec.cluster",
    "Team": "components.team",
    "TeamSpec": "spec.team",
    "VolumeSpec": "spec.team",
    "run_stack": "components.program",
}

__all__ = [
    "BatchPlatform",
    "BucketSpec",
    "ClusterSpec",
    "DaemonSetAllowance",
    "DevicePlugins",
    "DevicePluginsSpec",
    "FederatedTeamSpec",
    "Federation",
    "FederationSpec",
    "FromStackSpec",
    "FsxSpec",
    "GangGuard",
    "GangJob",
    "GangPool",
    "GangScheduler",
    "GpuQuotaSpec",
    "GuardSpec",
    "HelpersSpec",
    "InstanceTypeSpec",
    "JobOperator",
    "KarmadaInterpreters",
    "KarmadaSpec",
    "Karpenter",
    "KarpenterSpec",
    "MemberSpec",
    "MirrorSpec",
    "NetworkSpec",
    "OperatorSpec",
    "PlatformSpec",
    "PoolSpec",
    "ReservationSpec",
    "SchedulerSpec",
    "SystemNodesSpec",
    "Team",
    "TeamSpec",
    "VolumeSpec",
    "run_stack",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
