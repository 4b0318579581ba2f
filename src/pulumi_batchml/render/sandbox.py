"""Every way in which the sandbox's Plan differs from that of EKS.

1. Machines are fake, so a KWOKNodeClass stands for each EC2NodeClass.
2. Charts come from the sandbox's folder, and their pods run as local processes.
3. There is no hardware, so no device plugin: fake machines come with their devices.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulumi_batchml.catalog.instance_types import InstanceType
from pulumi_batchml.catalog.offer import Disks, allocatable
from pulumi_batchml.kube.objects import Manifest, manifest, merge_patch
from pulumi_batchml.kube.placement import ZONE
from pulumi_batchml.kube.resources import format_resources, parse_resources, total
from pulumi_batchml.model import marks
from pulumi_batchml.model.plan import Chart, Item, Plan
from pulumi_batchml.render.pools import disks_of, with_helpers
from pulumi_batchml.spec.pool import PoolSpec

NODE_CLASS_GROUP = "karpenter.kwok.sh"
BOOT_TIME = "3s"
DEFAULT_ZONES = ("us-west-2a", "us-west-2b")

# Karpenter's kwok provider takes this off every machine.
_KWOK_OVERHEAD = parse_resources({"cpu": "100m", "memory": "10Mi"})


def for_sandbox(plan: Plan, pools: Mapping[str, PoolSpec], charts: Path) -> Plan:
    every_pool = {k: v for name, pool in pools.items() for k, v in with_helpers(name, pool).items()}

    def convert(item: Item) -> Item:
        if isinstance(item, Chart):
            return replace(item, chart=str(charts / item.chart), repository=None)
        if isinstance(item, dict) and item["kind"] == "EC2NodeClass":
            return _node_class(item["metadata"]["name"], every_pool[item["metadata"]["name"]])
        if isinstance(item, dict) and item["kind"] == "NodePool":
            ref = {"nodeClassRef": {"group": NODE_CLASS_GROUP, "kind": "KWOKNodeClass"}}
            converted: Manifest = merge_patch(item, {"spec": {"template": {"spec": ref}}})
            return converted
        return item

    dropped = {part.key for part in plan.parts if part.component == "DevicePlugins"}
    return Plan(
        tuple(
            replace(part.changed(convert), after=tuple(k for k in part.after if k not in dropped))
            for part in plan.parts
            if part.key not in dropped
        )
    )


def fake_machine(machine: InstanceType, disks: Disks, zones: Iterable[str]) -> dict[str, Any]:
    """An entry of the kwok provider's instance types file, with the real type's allocatable."""
    price = machine.vcpus + machine.memory_mib / 8192 + 20 * machine.gpus
    return {
        "name": machine.name,
        "architecture": machine.arch,
        "operatingSystems": ["linux"],
        "resources": format_resources(total([allocatable(machine, disks), _KWOK_OVERHEAD])),
        "offerings": [
            {
                "Price": price * discount,
                "Requirements": [
                    {"key": key, "operator": "In", "values": [value]}
                    for key, value in {marks.CAPACITY_TYPE: capacity_type, ZONE: zone}.items()
                ],
            }
            for zone in zones
            for capacity_type, discount in (("on-demand", 1), ("spot", 0.5))
        ],
    }


def _node_class(name: str, pool: PoolSpec) -> Manifest:
    zones = [pool.zone] if pool.zone else DEFAULT_ZONES
    machines = [fake_machine(machine, disks_of(pool), zones) for machine in pool.machines]
    return manifest(
        f"{NODE_CLASS_GROUP}/v1alpha1",
        "KWOKNodeClass",
        name,
        annotations={marks.SANDBOX_MACHINES: json.dumps(machines)},
        spec={"nodeRegistrationDelay": BOOT_TIME},
    )
