"""Holding the pools back until the cluster's own device plugins are seen to reach them."""

import asyncio
from typing import Any

import pulumi

from pulumi_batchml.components.base import reported
from pulumi_batchml.doctor.daemons import unreached_pools
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.model.plan import Plan


def plugins_reach(plan: Plan, access: tuple[Any, Any], *, needs_any: bool) -> pulumi.Output[Any]:
    """For `depends_on`. A preview that cannot read the cluster leaves it to the update."""

    async def check(values: list[Any]) -> None:
        with reported():
            try:
                found = await asyncio.to_thread(KubeApi(*values).list, "apps/v1", "DaemonSet")
            except ApiError as error:
                if pulumi.runtime.is_dry_run():
                    pulumi.log.warn(f"the device plugins were not checked: {error}")
                    return
                raise BatchmlError(
                    f"devicePlugins is existing, and they could not be checked: {error}\n"
                    "  fix: give BatchPlatform a kubeconfig that may list DaemonSets"
                ) from None
            if problems := list(unreached_pools(plan, found, needs_any=needs_any)):
                raise BatchmlError("\n".join(f"{p.detail}\n  fix: {p.fix}" for p in problems))

    return pulumi.Output.all(*access).apply(check)
