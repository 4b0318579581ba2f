"""The zone in which each pool's own NodePool is deployed, so that no order of `zones` moves it."""

from collections.abc import Iterable

import pulumi

from pulumi_batchml.components.state import deployed_children, state_at_start
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.spec.pool import PoolSpec


def home_zones(
    pools: Iterable[PoolSpec], kind: str, name: str, opts: pulumi.ResourceOptions | None
) -> dict[str, str]:
    """Of the component with that type token and name. Empty if the state cannot be read."""
    if not any(pool.has_several_zones for pool in pools):
        return {}
    children = deployed_children(state_at_start() or [], kind, name, opts.parent if opts else None)
    return {
        dig(outputs, "metadata", "name"): one["values"][0]
        for (child_kind, _), outputs in children.items()
        if child_kind == "NodePool"
        for one in dig(outputs, "spec", "template", "spec", "requirements") or ()
        if dig(one, "key") == ZONE and len(one.get("values") or ()) == 1
    }
