"""Holding the pools back until the cluster's own device plugins are seen to reach them."""

from typing import Any

import pulumi

from pulumi_batchml.commands.doctor.daemons import unreached_pools
from pulumi_batchml.components.precondition import precondition
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.model.plan import Plan


def plugins_reach(plan: Plan, access: tuple[Any, Any], *, needs_any: bool) -> pulumi.Output[Any]:
    def problems(api: KubeApi) -> list[str]:
        found = unreached_pools(plan, api.list("apps/v1", "DaemonSet"), needs_any=needs_any)
        return [f"{one.detail}\n  fix: {one.fix}" for one in found]

    return precondition(
        access,
        problems,
        unread="devicePlugins is existing, and they could not be checked",
        fix="give BatchPlatform a kubeconfig that may list DaemonSets",
        unchecked="the device plugins were not checked",
    )
