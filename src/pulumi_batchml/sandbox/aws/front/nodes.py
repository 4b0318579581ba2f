"""The Node that an instance's kubelet would register."""

import email
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import yaml

from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.catalog.offer import (
    Disks,
    allocatable,
    capacity,
    efa_hugepages,
    with_announced,
)
from pulumi_batchml.core.kube.objects import Manifest, dig, manifest, merge_patch, timestamp
from pulumi_batchml.core.kube.placement import HOSTNAME, ZONE
from pulumi_batchml.core.kube.quantity import GIB
from pulumi_batchml.core.kube.resources import format_resources

_LABELS_FLAG = "--node-labels="


@dataclass(frozen=True)
class Boot:
    """What an instance is launched with."""

    machine: InstanceType
    disks: Disks
    labels: Mapping[str, str]
    taints: Sequence[Manifest]


def boot_from(template: Manifest, machine: InstanceType) -> Boot:
    """By a launch template's interfaces and disk, and the NodeConfigs in its user data."""
    config: Manifest = {}
    for part in email.message_from_string(template["UserData"].decode()).walk():
        if part.get_content_type() == "application/node.eks.aws":
            config = merge_patch(config, yaml.safe_load(str(part.get_payload()))["spec"])
    flags = (f for f in dig(config, "kubelet", "flags") or () if f.startswith(_LABELS_FLAG))
    pairs = (pair for f in flags for pair in f.removeprefix(_LABELS_FLAG).strip('"').split(","))
    kubelet = dig(config, "kubelet", "config") or {}
    interfaces = (one.get("InterfaceType", "") for one in template.get("NetworkInterfaces", ()))
    root = dig(template, "BlockDeviceMappings", 0, "Ebs", "VolumeSize") or 20
    return Boot(
        replace(
            machine,
            max_pods=kubelet.get("maxPods", machine.max_pods),
            efa_devices=sum(kind.startswith("efa") for kind in interfaces),
        ),
        Disks(root * GIB, dig(config, "instance", "localStorage", "strategy") == "RAID0"),
        dict(pair.split("=", 1) for pair in pairs),
        kubelet.get("registerWithTaints", ()),
    )


def node_of(instance: Manifest, boot: Boot) -> Manifest:
    """It comes with its devices, and is Running, so that kwok leaves its capacity alone."""
    name, machine = instance["PrivateDnsName"], boot.machine
    zone = instance["Placement"]["AvailabilityZone"]
    pages = efa_hugepages(machine) if machine.efa_devices else {}
    own = {key: value for key, value in machine.labels.items() if "kubernetes.io/" in key}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return manifest(
        "v1",
        "Node",
        name,
        labels={**boot.labels, **own, HOSTNAME: name, ZONE: zone},
        spec={"providerID": f"aws:///{zone}/{instance['InstanceId']}", "taints": [*boot.taints]},
        status={
            "phase": "Running",
            "conditions": [ready | {"lastTransitionTime": timestamp()}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "capacity": format_resources(capacity(machine, boot.disks) | dict(pages)),
            "allocatable": format_resources(
                with_announced(allocatable(machine, boot.disks), pages)
            ),
        },
    )
