"""Every way in which the sandbox's Plan differs from that of EKS.

1. Machines are fake, so a KWOKNodeClass stands for each EC2NodeClass.
2. Charts come from the sandbox's folder, and their pods run as local processes.
3. There is no hardware, so no device plugin: fake machines come with their devices.
4. There is no AWS. The sandbox has its own Karpenter, and a reservation's nodes are on-demand.
5. Jobs are not counted, since each first update would wait half a minute for that to begin.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.catalog.offer import EFA_ONLY, Disks, allocatable, with_efa_on_first_card
from pulumi_batchml.core.kube.objects import Manifest, dig, label, manifest, merge_patch, name_of
from pulumi_batchml.core.kube.placement import INSTANCE_TYPE, ZONE
from pulumi_batchml.core.kube.resources import Resources, format_resources, parse_resources, total
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import AwsResource, Chart, Item, Plan, sketched
from pulumi_batchml.plan.render.node_classes import disks_of
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import all_pools
from pulumi_batchml.spec.zone_names import pool_of

NODE_CLASS_GROUP = "karpenter.kwok.sh"
BOOT_TIME = "3s"
DEFAULT_ZONES = ("us-west-2a", "us-west-2b")

_NOT_IN_SANDBOX = ("ClusterAccess", "DevicePlugins", "JobCounts", "Karpenter")
# Karpenter's kwok provider takes this off every machine.
_KWOK_OVERHEAD = parse_resources({"cpu": "100m", "memory": "10Mi"})


def for_sandbox(
    plan: Plan, pools: Mapping[str, PoolSpec], charts: Path, repairs: bool = False
) -> Plan:
    every_pool = all_pools(pools)
    overlays = [obj for obj in plan.objects() if obj["kind"] == "NodeOverlay"]
    zones = {name_of(obj): _zones_of(obj) for obj in plan.objects() if obj["kind"] == "NodePool"}

    def convert(item: Item) -> Item | None:
        if isinstance(item, Chart):
            return replace(item, chart=str(charts / item.release), repository=None)
        if not isinstance(item, dict):
            return None if isinstance(item, AwsResource) else item
        if item["kind"] == "EC2NodeClass":
            name = pool_of(name_of(item))
            own = [one for one in overlays if label(one, labels.POOL) == name]
            fake = _node_class(item, every_pool[name], own, zones[name_of(item)])
            fake["metadata"]["annotations"] |= {labels.SANDBOX_REPAIR: "true"} if repairs else {}
            return fake
        if item["kind"] == "NodePool":
            return _node_pool(item)
        return None if item["kind"] == "NodeOverlay" else sketched(item)

    dropped = {part.key for part in plan.parts if part.component in _NOT_IN_SANDBOX}
    return Plan(
        tuple(
            replace(part.changed(convert), after=tuple(k for k in part.after if k not in dropped))
            for part in plan.parts
            if part.key not in dropped
        )
    )


def made_up_price(machine: InstanceType) -> float:
    return machine.vcpus + machine.memory_mib / 8192 + 20 * machine.gpus


def fake_machine(
    machine: InstanceType, disks: Disks, zones: Iterable[str], announced: Resources | None = None
) -> dict[str, Any]:
    """An entry of the kwok provider's instance types file, with the real type's allocatable."""
    price = made_up_price(machine)
    return {
        "name": machine.name,
        "architecture": machine.arch,
        "operatingSystems": ["linux"],
        "resources": format_resources(
            total([allocatable(machine, disks), _KWOK_OVERHEAD, announced or {}])
        ),
        "offerings": [
            {
                "Price": price * discount,
                "Requirements": [
                    {"key": key, "operator": "In", "values": [value]}
                    for key, value in {labels.CAPACITY_TYPE: capacity_type, ZONE: zone}.items()
                ],
            }
            for zone in zones
            for capacity_type, discount in (("on-demand", 1), ("spot", 0.5))
        ],
    }


def _node_pool(pool: Manifest) -> Manifest:
    requirements = [
        one | {"values": sorted({"on-demand" if v == "reserved" else v for v in one["values"]})}
        if one["key"] == labels.CAPACITY_TYPE and "values" in one
        else one
        for one in pool["spec"]["template"]["spec"]["requirements"]
    ]
    node = {
        "nodeClassRef": {"group": NODE_CLASS_GROUP, "kind": "KWOKNodeClass"},
        "requirements": requirements,
    }
    converted: Manifest = merge_patch(pool, {"spec": {"template": {"spec": node}}})
    return converted


def _zones_of(pool: Manifest) -> Sequence[str]:
    """Read from the NodePool, since an override may name them."""
    return _named(pool["spec"]["template"]["spec"], ZONE, DEFAULT_ZONES)


def _named(spec: Manifest, key: str, default: Sequence[str]) -> Sequence[str]:
    named = (r["values"] for r in spec["requirements"] if (r["key"], r["operator"]) == (key, "In"))
    return next(named, default)


def _announced(machine: InstanceType, overlays: Iterable[Manifest]) -> Resources:
    announced: dict[str, int] = {}
    for overlay in sorted(overlays, key=lambda one: dig(one, "spec", "weight") or 0):
        if machine.name in _named(overlay["spec"], INSTANCE_TYPE, [machine.name]):
            announced |= parse_resources(dig(overlay, "spec", "capacity"))
    return announced


def _node_class(
    real: Manifest, pool: PoolSpec, overlays: Sequence[Manifest], zones: Sequence[str]
) -> Manifest:
    name = name_of(real)
    shares_card = any(
        (one.get("networkCardIndex"), one.get("interfaceType")) == (0, EFA_ONLY)
        for one in real["spec"].get("networkInterfaces") or ()
    )
    types = map(with_efa_on_first_card, pool.machines) if shares_card else pool.machines
    machines = [fake_machine(m, disks_of(pool), zones, _announced(m, overlays)) for m in types]
    return manifest(
        f"{NODE_CLASS_GROUP}/v1alpha1",
        "KWOKNodeClass",
        name,
        annotations={labels.SANDBOX_MACHINES: json.dumps(machines)},
        spec={"nodeRegistrationDelay": BOOT_TIME},
    )
