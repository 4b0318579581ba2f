"""A pool's EC2NodeClass, and what it needs of EC2."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pulumi_batchml.core.catalog.offer import Disks, efa_hugepages, efa_interfaces
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.kube.placement import INSTANCE_TYPE, ZONE
from pulumi_batchml.core.kube.quantity import GIB, parse_quantity
from pulumi_batchml.core.kube.resources import Resources, format_resources
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.late import Late, Text, derive
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT, WAIT_FOR, AwsResource, Stages
from pulumi_batchml.plan.aws import efa
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.aws.network import LASTING_SUBNET
from pulumi_batchml.spec.karpenter import INTERFACES, PLACEMENT_GROUPS, KarpenterSpec
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import with_helpers
from pulumi_batchml.spec.zone_names import in_zone

NODE_CLASS_GROUP = "karpenter.k8s.aws"
READY = {WAIT_FOR: "condition=Ready"}

Ids = Sequence[Text] | Late


@dataclass(frozen=True)
class NodeSettings:
    """What a pool's nodes take from their cluster."""

    cluster: EksCluster = field(default_factory=lambda: EksCluster(UNKNOWN_TEXT))
    karpenter: KarpenterSpec | None = None
    """Unknown: only what the pool asks for by name is used, since it may be an old one."""
    node_role: Text | None = None
    ami: str | None = None
    subnets: Ids = ()
    security_groups: Ids = ()
    efa_security_group: Text | None = None
    placed_by_hand: frozenset[str] = frozenset()
    """Pools whose override names a placement group or a reservation."""
    has_zone_subnets: bool = False
    """Whether some subnets come and go with the pools that are pinned to their zone."""
    own_daemons: Resources = field(default_factory=dict)
    """What the platform's own DaemonSets take of each node, besides the device plugins."""
    node_class: Text | None = None
    """An EC2NodeClass that exists already, and stands for the role, image and network."""
    home_zones: Mapping[str, str] = field(default_factory=dict)
    """By pool, the zone of the deployed NodePool that has its name, and so keeps it."""

    def has(self, feature: str) -> bool:
        return self.karpenter is not None and self.karpenter.has(feature)


@dataclass(frozen=True)
class Section:
    """What one NodePool and its class launch of a pool."""

    name: str
    spec: PoolSpec
    marks: dict[str, str]
    """The labels of both objects."""


def sections_of(name: str, pool: PoolSpec, nodes: NodeSettings) -> list[Section]:
    """A class takes one placement group, and a group is in one zone. So where nodes go in groups,
    each zone has a section of its own. Otherwise one serves them all."""
    by_zone = {zone: pool.in_zone(zone) for zone in pool.all_zones}
    marks = {labels.POOL: name}
    if len(by_zone) == 1:
        return [Section(name, one, marks) for one in by_zone.values()]
    is_grouped = (one.placement_group or _gets_group(name, one, nodes) for one in by_zone.values())
    if nodes.node_class or not any(is_grouped):
        return [Section(name, pool, marks)]
    deployed = nodes.home_zones.get(name)
    home = deployed if deployed in by_zone else pool.zones[0]
    return [
        Section(name if zone == home else in_zone(name, zone), by_zone[zone], marks | {ZONE: zone})
        for zone in sorted(by_zone)
    ]


def _gets_group(name: str, pool: PoolSpec, nodes: NodeSettings) -> bool:
    """Whether one is made for it. A reservation launches only into the group it was made in."""
    is_ours_to_place = pool.efa and pool.placement_group is None and not pool.all_reservations
    can_group = nodes.has(PLACEMENT_GROUPS) and all(m.cluster_placement for m in pool.machines)
    return is_ours_to_place and can_group and name not in nodes.placed_by_hand


def disks_of(pool: PoolSpec) -> Disks:
    """RAID0 joins only NVMe disks, but makes Karpenter count on any others too."""
    has_nvme = any(machine.nvme_gb for machine in pool.machines)
    has_others = any(machine.other_disks_gb for machine in pool.machines)
    root = math.ceil(parse_quantity(pool.disk) / GIB) * GIB
    return Disks(root, use_nvme=has_nvme or not has_others)


def render_node_classes(name: str, pool: PoolSpec, nodes: NodeSettings) -> Stages:
    """Those of the pool and its helpers, after what they name."""
    if nodes.node_class:
        return ()
    made: list[AwsResource] = []
    rules: tuple[AwsResource, ...] = ()
    efa_group = nodes.efa_security_group
    if pool.efa and efa_group is None:
        group, rules = efa.security_group(nodes.cluster, name)
        efa_group = group.output(stand_in="sg-unknownefa")
        made.append(group)
    classes = []
    for section in (sections := sections_of(name, pool, nodes)):
        placement = section.spec.placement_group or None
        if _gets_group(name, section.spec, nodes):
            made.append(efa.placement_group(nodes.cluster, section.name, section.spec.zone))
            placement = made[-1].inputs["name"]
        classes.append(_node_class(section, nodes, efa_group if pool.efa else None, placement))
    for helpers in list(with_helpers(name, pool).items())[1:]:
        classes += [_node_class(section, nodes) for section in sections_of(*helpers, nodes)]
    has_overlays = nodes.karpenter is not None and nodes.karpenter.is_on("nodeOverlay")
    overlays = _overlays(name, pool, sections) if pool.efa and has_overlays else ()
    return tuple(made), rules, (*classes, *overlays)


def _node_class(
    section: Section,
    nodes: NodeSettings,
    efa_group: Text | None = None,
    placement: Text | None = None,
) -> Manifest:
    pool, discovered = section.spec, {labels.DISCOVERY: nodes.cluster.name}
    lasting = LASTING_SUBNET if nodes.has_zone_subnets and not pool.all_zones else {}
    subnets = derive(_selector_terms, nodes.subnets, discovered | lasting, [])
    groups = derive(
        _selector_terms, nodes.security_groups, discovered, [efa_group] if efa_group else []
    )

    reservations = [{"id": one.id} for one in pool.all_reservations]
    volume = {
        "volumeSize": f"{disks_of(pool).root // GIB}Gi",
        "volumeType": "gp3",
        "encrypted": True,
        "deleteOnTermination": True,
    }
    return manifest(
        f"{NODE_CLASS_GROUP}/v1",
        "EC2NodeClass",
        section.name,
        labels=section.marks,
        annotations=READY,
        spec={
            "role": nodes.node_role,
            "amiSelectorTerms": [{"alias": pool.ami or nodes.ami}],
            "subnetSelectorTerms": subnets,
            "securityGroupSelectorTerms": groups,
            "capacityReservationSelectorTerms": reservations or None,
            "placementGroupSelector": {"name": placement} if placement else None,
            "networkInterfaces": _interfaces(pool) if nodes.has(INTERFACES) else None,
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "rootVolume": True, "ebs": volume}],
            "instanceStorePolicy": "RAID0" if disks_of(pool).use_nvme else None,
            "metadataOptions": {"httpTokens": "required", "httpPutResponseHopLimit": 1},
        },
    )


def _selector_terms(ids: Sequence[str], tags: Manifest, more: Sequence[str]) -> list[Manifest]:
    discovered: Manifest = {"tags": tags}
    return ([{"id": one} for one in ids] or [discovered]) + [{"id": one} for one in more]


def lists_interfaces(pool: PoolSpec, nodes: NodeSettings) -> bool:
    return nodes.has(INTERFACES) and _interfaces(pool) is not None


def _interfaces(pool: PoolSpec) -> list[Manifest] | None:
    """Without a list, a node gets EFA only if its first pod asks, and each takes an address."""
    layout, *others = set(map(efa_interfaces, pool.machines))
    if not pool.efa or others or layout is None:
        return None
    keys = ("networkCardIndex", "deviceIndex", "interfaceType")
    return [dict(zip(keys, one, strict=True)) for one in layout]


def _overlays(name: str, pool: PoolSpec, sections: Sequence[Section]) -> Iterator[Manifest]:
    """Karpenter believes that no type has hugepages, and would launch nothing for them.

    The first holds for the whole pool. Types with more vCPUs have more, so theirs outweigh it.
    """
    for rank, vcpus in enumerate(sorted({machine.vcpus for machine in pool.machines})):
        machines = [machine for machine in pool.machines if machine.vcpus == vcpus]
        selected = {labels.NODE_POOL: [section.name for section in sections]}
        if rank:
            selected[INSTANCE_TYPE] = [machine.name for machine in machines]
        spec = {
            "requirements": [
                {"key": key, "operator": "In", "values": values} for key, values in selected.items()
            ],
            "capacity": format_resources(efa_hugepages(machines[0])),
            "weight": 1 if rank else None,
        }
        own = f"{name}.{vcpus}-vcpus" if rank else name  # No pool has a dot in its name.
        own_labels = {labels.POOL: name}
        yield manifest("karpenter.sh/v1alpha1", "NodeOverlay", own, labels=own_labels, spec=spec)
