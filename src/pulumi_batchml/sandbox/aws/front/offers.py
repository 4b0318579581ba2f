"""The instance types that Karpenter is told of, their zones and their prices.

Each node class holds every type that EC2 lists, so only those in use are.
"""

import json
from datetime import UTC, datetime

from moto.ec2.models.instance_types import INSTANCE_TYPES

from pulumi_batchml.core.catalog.instance_types import InstanceType, catalog
from pulumi_batchml.core.kube.objects import Manifest, merge_patch
from pulumi_batchml.plan.render.sandbox import made_up_price
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal
from pulumi_batchml.sandbox.traits import gpu_traits

_PATTERN_TYPE = "m6i.large"


class Offers:
    """A type is offered where moto's copy of EC2 has it, and where a pool is pinned. Zones have
    other letters in each account. A type that the copy lacks in the region is in every zone.
    """

    def __init__(self) -> None:
        self.machines = {_PATTERN_TYPE: catalog()[_PATTERN_TYPE]}
        self._pinned: set[tuple[str, str]] = set()

    def list_types(self, machines: list[Manifest], zone: str | None) -> bool:
        """Those of one pool. Whether anything is new."""
        before = dict(self.machines), set(self._pinned)
        self._pinned |= {(one["name"], zone) for one in machines if zone}
        self.machines |= {one["name"]: InstanceType(**one) for one in machines}
        return (self.machines, self._pinned) != before

    def zones_of(self, call: Call, name: str) -> list[str]:
        wanted = {"instance-type": [name]}
        found = call.ec2.describe_instance_type_offerings("availability-zone", wanted)
        every = [zone.name for zone in call.ec2.describe_availability_zones()]
        known = [offer["Location"] for offer in found] or every
        return [zone for zone in every if zone in known or (name, zone) in self._pinned]

    def ec2_describe_instance_types(self, call: Call) -> Manifest | None:
        if call.params.get("DryRun"):
            raise Refusal("DryRunOperation", "Request would have succeeded")
        if "InstanceTypes" in call.params:
            return None
        return {"InstanceTypes": [_record(machine) for machine in self.machines.values()]}

    def ec2_describe_instance_type_offerings(self, call: Call) -> Manifest | None:
        if "Filters" in call.params:
            return None
        kind = call.params["LocationType"]
        zones = call.ec2.describe_availability_zones()
        spelt = {one.name: one.zone_id if kind.endswith("-id") else one.name for one in zones}
        offers = [
            {"InstanceType": name, "LocationType": kind, "Location": spelt[zone]}
            for name in self.machines
            for zone in self.zones_of(call, name)
        ]
        return {"InstanceTypeOfferings": offers}

    def ec2_describe_spot_price_history(self, call: Call) -> Manifest:
        history = [
            {
                "InstanceType": name,
                "AvailabilityZone": zone,
                "SpotPrice": str(made_up_price(machine) / 2),
                "Timestamp": datetime.now(UTC),
            }
            for name, machine in self.machines.items()
            for zone in self.zones_of(call, name)
        ]
        return {"SpotPriceHistory": history}

    def servicequotas_any(self, _: Call) -> None:
        raise Refusal("NoSuchResourceException", "The local AWS has no quotas")

    def pricing_get_products(self, _: Call) -> Manifest:
        def product(machine: InstanceType) -> str:
            price = dict.fromkeys(("USD", "CNY"), str(made_up_price(machine)))
            terms = {"OnDemand": {"term": {"priceDimensions": {"hour": {"pricePerUnit": price}}}}}
            about = {"attributes": {"instanceType": machine.name}}
            return json.dumps({"product": about, "terms": terms})

        return {"PriceList": [product(machine) for machine in self.machines.values()]}


def _record(machine: InstanceType) -> Manifest:
    """EC2's own, or for a type that a stack describes, one with those sizes."""
    if catalog().get(machine.name) == machine and machine.name in INSTANCE_TYPES:
        record: Manifest = INSTANCE_TYPES[machine.name]
        return record
    maker = gpu_traits()[0].manufacturer
    gpu = {"Name": "GPU", "Manufacturer": maker, "MemoryInfo": {"SizeInMiB": 1}}
    gpu |= {"Count": machine.gpus}  # type: ignore[dict-item]
    card = {"MaximumNetworkInterfaces": 2, "InterfaceTypes": ["interface", "efa", "efa-only"]}
    cards = [card | {"NetworkCardIndex": n} for n in range(max(machine.efa_devices, 1))]
    disks = {"NvmeSupport": "required", "TotalSizeInGB": machine.nvme_gb}
    sizes = {
        "InstanceType": machine.name,
        "ProcessorInfo": {"SupportedArchitectures": [machine.arch.replace("amd64", "x86_64")]},
        "VCpuInfo": {"DefaultVCpus": machine.vcpus},
        "MemoryInfo": {"SizeInMiB": machine.memory_mib},
        "GpuInfo": {"Gpus": [gpu]} if machine.gpus else None,
        "InstanceStorageInfo": disks if machine.nvme_gb else None,
        "NetworkInfo": {
            "NetworkCards": cards,
            "MaximumNetworkCards": len(cards),
            "Ipv4AddressesPerInterface": (machine.max_pods - 1) // 2 + 1,
            "EfaSupported": machine.efa_devices > 0,
            "EfaInfo": {"MaximumEfaInterfaces": machine.efa_devices},
        },
    }
    described: Manifest = merge_patch(INSTANCE_TYPES[_PATTERN_TYPE], sizes)
    return described
