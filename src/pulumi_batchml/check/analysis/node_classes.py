"""What a node class changes about the nodes of its pools."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pulumi_batchml.core.catalog.offer import EFA_ONLY, Disks, Interface, Kubelet
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import GIB, parse_quantity
from pulumi_batchml.core.kube.resources import parse_resources
from pulumi_batchml.core.kube.shapes import FieldError, check_shape
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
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
AUTO_MODE_CLASS = ("eks.amazonaws.com", "NodeClass")

_BOTTLEROCKET = "bottlerocket"
_SCRATCH_DEVICES = {"al2": "/dev/xvda", "al2023": "/dev/xvda", _BOTTLEROCKET: "/dev/xvdb"}
_AUTO_MODE_DISK = 80 * GIB


class Volume(NamedTuple):
    """One of the blockDeviceMappings."""

    at: int
    device: str | None
    size: int
    """0 if it has that of its snapshot."""
    is_root: bool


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

    @cached_property
    def family(self) -> str:
        """Of its AMI, in lower case."""
        name = self.at("amiFamily") or self.at("amiSelectorTerms", 0, "alias")
        return str(name or "").partition("@")[0].lower()

    @property
    def scratch_device(self) -> str | None:
        """Where its AMI keeps images and pods' scratch data, if that is known."""
        return _SCRATCH_DEVICES.get(self.family)

    @property
    def counted_device(self) -> str | None:
        """The one whose size Karpenter takes for that room."""
        return next((one.device for one in self.volumes if one.is_root), self.scratch_device)

    @cached_property
    def volumes(self) -> list[Volume]:
        return [
            Volume(
                index,
                one.get("deviceName"),
                parse_quantity(dig(one, "ebs", "volumeSize") or 0),
                bool(one.get("rootVolume")),
            )
            for index, one in enumerate(self.at("blockDeviceMappings") or ())
        ]

    @property
    def scratch_size(self) -> int:
        """That of the scratch device. 0 where a snapshot decides it."""
        own = (one.size for one in self.volumes if one.device == self.scratch_device)
        return next(own, Disks.root)

    @property
    def unused_volume(self) -> Volume | None:
        """One that is larger than the scratch device, and that nothing seems to mount."""
        if not (self.scratch_device and self.scratch_size):
            return None
        larger = [one for one in self.volumes if one.device and one.size > self.scratch_size]
        script = str(self.at("userData") or "")
        if "mount" in script.lower() or "bootstrap-containers" in script:
            # No script can put Bottlerocket's OS volume to another use.
            larger = [one for one in larger if one.device == "/dev/xvda"]
        return max(larger, key=lambda one: one.size, default=None)

    def at(self, *path: str | int) -> Any:
        return self.entry.at("spec", *path) if self.entry else None


def read_node_class(entry: Entry) -> NodeClass:
    spec = check_shape(entry.value, ("spec",), _SHAPE) or {}
    names = [spec.get("amiFamily"), dig(spec, "amiSelectorTerms", 0, "alias")]
    is_bottlerocket = any(
        str(name).lower().startswith(_BOTTLEROCKET) for name in names if not is_unknown(name)
    )
    try:
        disks = attempt(_disks, spec, is_bottlerocket)
        kubelet = attempt(read_kubelet, spec.get("kubelet"), is_bottlerocket)
    except InputError as error:
        raise FieldError(("spec",), str(error)) from None
    return NodeClass(entry, disks, kubelet, attempt(_efa_devices, spec))


def read_auto_mode_class(entry: Entry) -> NodeClass:
    """Auto Mode puts scratch data on local NVMe by itself, where that is the larger."""
    path = ("spec", "ephemeralStorage", "size")

    def disks() -> Disks:
        return Disks(parse_quantity(entry.at(*path) or 0) or _AUTO_MODE_DISK, use_nvme=True)

    try:
        return NodeClass(entry, attempt(disks))
    except InputError as error:
        raise FieldError(path, str(error)) from None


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
    device = _SCRATCH_DEVICES[_BOTTLEROCKET if is_bottlerocket else "al2023"]
    for mapping in mappings:
        attempt(parse_quantity, otherwise(dig(mapping, "ebs", "volumeSize"), 0))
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
