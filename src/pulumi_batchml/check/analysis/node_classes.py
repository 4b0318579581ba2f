"""What an EC2NodeClass changes about the nodes of its pools."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pulumi_batchml.core.catalog.offer import EFA_ONLY, Disks, Interface, Kubelet
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.kube.resources import parse_resources
from pulumi_batchml.core.kube.shapes import FieldError, check_shape
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.errors import InputError

KUBELET_SHAPE = {
    "maxPods": int,
    "podsPerCore": int,
    "kubeReserved": dict,
    "systemReserved": dict,
    "evictionHard": dict,
}
_SHAPE = {
    "amiFamily": str,
    "amiSelectorTerms": [{"alias": str}],
    "blockDeviceMappings": [{"ebs": dict}],
    "networkInterfaces": [{"networkCardIndex": int, "deviceIndex": int}],
    "subnetSelectorTerms": [dict],
    "kubelet": KUBELET_SHAPE,
}


@dataclass(frozen=True)
class NodeClass:
    """The defaults stand for one that is not among the objects."""

    entry: Entry | None = None
    disks: Disks = field(default_factory=Disks)
    kubelet: Kubelet = field(default_factory=Kubelet)
    efa_devices: int | None = None
    """Where it lists the interfaces itself."""

    @cached_property
    def interfaces(self) -> list[Interface]:
        return [
            Interface(
                one.get("networkCardIndex") or 0,
                one.get("deviceIndex") or 0,
                one.get("interfaceType"),
            )
            for one in self.at("networkInterfaces") or ()
        ]

    @property
    def has_efa_on_first_card(self) -> bool:
        return any(one.type == EFA_ONLY and one.card == 0 for one in self.interfaces)

    def at(self, *path: str | int) -> Any:
        return self.entry.at("spec", *path) if self.entry else None


def read_node_class(entry: Entry) -> NodeClass:
    spec = check_shape(entry.value, ("spec",), _SHAPE) or {}
    names = [spec.get("amiFamily"), dig(spec, "amiSelectorTerms", 0, "alias")]
    is_bottlerocket = any(
        str(name).lower().startswith("bottlerocket") for name in names if not is_unknown(name)
    )
    try:
        disks = attempt(_disks, spec, is_bottlerocket)
        kubelet = attempt(read_kubelet, spec.get("kubelet"), is_bottlerocket)
    except InputError as error:
        raise FieldError(("spec",), str(error)) from None
    return NodeClass(entry, disks, kubelet, attempt(_efa_devices, spec))


def read_kubelet(written: Any, is_bottlerocket: bool) -> Kubelet:
    written = written or {}
    thresholds = {key: str(value) for key, value in (written.get("evictionHard") or {}).items()}
    for threshold in thresholds.values():
        parse_quantity(threshold.removesuffix("%"))
    return Kubelet(
        max_pods=written.get("maxPods"),
        pods_per_core=written.get("podsPerCore"),
        kube_reserved=parse_resources(written.get("kubeReserved")),
        system_reserved=parse_resources(written.get("systemReserved")),
        eviction_hard=thresholds,
        is_bottlerocket=is_bottlerocket,
    )


def _disks(spec: Any, is_bottlerocket: bool) -> Disks:
    mappings = spec.get("blockDeviceMappings") or []
    device = "/dev/xvdb" if is_bottlerocket else "/dev/xvda"
    roots = [mapping for mapping in mappings if mapping.get("rootVolume")]
    roots += [mapping for mapping in mappings if mapping.get("deviceName") == device]
    if mappings and dig(spec, "amiFamily") == "Custom":  # Karpenter then takes the last.
        roots.append(mappings[-1])
    size = dig(roots, 0, "ebs", "volumeSize")
    return Disks(
        root=parse_quantity(size) if size else Disks.root,
        use_nvme=spec.get("instanceStorePolicy") == "RAID0",
    )


def _efa_devices(spec: Any) -> int | None:
    interfaces = spec.get("networkInterfaces")
    return sum(one.get("interfaceType") == EFA_ONLY for one in interfaces) if interfaces else None
