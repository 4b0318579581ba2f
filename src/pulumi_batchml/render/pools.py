"""A pool's NodePool and EC2NodeClass, and those of its helper pool."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pulumi_batchml.catalog.offer import Disks
from pulumi_batchml.kube.objects import Manifest, manifest, without_none
from pulumi_batchml.kube.placement import INSTANCE_TYPE, ZONE
from pulumi_batchml.kube.quantity import GIB, UNIT, parse_quantity
from pulumi_batchml.kube.resources import CPU, GPU, format_resources
from pulumi_batchml.model import marks
from pulumi_batchml.model.plan import WAIT_FOR, Ref
from pulumi_batchml.spec.pool import InstanceTypeSpec, PoolSpec
from pulumi_batchml.spec.shares import helper_pool_name

NODE_CLASS_GROUP = "karpenter.k8s.aws"

_READY = {WAIT_FOR: "condition=Ready"}


@dataclass(frozen=True)
class NodeSettings:
    """What a pool's nodes take from their cluster."""

    cluster_name: str | Ref | None = None
    node_role: str | Ref | None = None
    ami: str | None = None
    subnets: Sequence[str | Ref] = ()
    security_groups: Sequence[str | Ref] = ()
    node_class: str | Ref | None = None
    """An EC2NodeClass that exists already, and stands for all of the above."""


def disks_of(pool: PoolSpec) -> Disks:
    return Disks(root=math.ceil(parse_quantity(pool.disk) / GIB) * GIB, use_nvme=True)


def with_helpers(name: str, pool: PoolSpec) -> dict[str, PoolSpec]:
    return {name: pool} | ({helper_pool_name(name): pool.helper_pool()} if pool.has_gpus else {})


def render_node_classes(name: str, pool: PoolSpec, nodes: NodeSettings) -> list[Manifest]:
    if nodes.node_class:
        return []
    return [_node_class(key, spec, nodes) for key, spec in with_helpers(name, pool).items()]


def render_node_pools(name: str, pool: PoolSpec, nodes: NodeSettings) -> list[Manifest]:
    return [
        _node_pool(key, spec, nodes.node_class or key)
        for key, spec in with_helpers(name, pool).items()
    ]


def _node_class(name: str, pool: PoolSpec, nodes: NodeSettings) -> Manifest:
    def terms(ids: Sequence[str | Ref]) -> list[Manifest]:
        discovered: Manifest = {"tags": {"karpenter.sh/discovery": nodes.cluster_name}}
        return [{"id": one} for one in ids] or [discovered]

    volume = {
        "volumeSize": f"{disks_of(pool).root // GIB}Gi",
        "volumeType": "gp3",
        "encrypted": True,
        "deleteOnTermination": True,
    }
    return manifest(
        f"{NODE_CLASS_GROUP}/v1",
        "EC2NodeClass",
        name,
        labels={marks.POOL: name},
        annotations=_READY,
        spec={
            "role": nodes.node_role,
            "amiSelectorTerms": [{"alias": pool.ami or nodes.ami}],
            "subnetSelectorTerms": terms(nodes.subnets),
            "securityGroupSelectorTerms": terms(nodes.security_groups),
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "rootVolume": True, "ebs": volume}],
            "instanceStorePolicy": "RAID0",
            "metadataOptions": {"httpTokens": "required", "httpPutResponseHopLimit": 1},
        },
    )


def _node_pool(name: str, pool: PoolSpec, node_class: str | Ref) -> Manifest:
    allowed = {
        INSTANCE_TYPE: [machine.name for machine in pool.machines],
        marks.CAPACITY_TYPE: list(dict.fromkeys(pool.capacity_types)),
        ZONE: [pool.zone] if pool.zone else None,
    }
    labels = {
        marks.POOL: name,
        marks.GPU_PRESENT: "true" if pool.has_gpus else None,
        marks.EFA: "true" if pool.efa else None,
    }
    # `limits.nodes` can be overshot within one burst; a limit on capacity cannot.
    machine = pool.machines[0]
    resource, per_node = (GPU, machine.gpus) if pool.has_gpus else (CPU, machine.vcpus)
    return manifest(
        "karpenter.sh/v1",
        "NodePool",
        name,
        labels={marks.POOL: name},
        annotations=_READY | _notes(name, pool),
        spec={
            "limits": format_resources({resource: pool.max_nodes * per_node * UNIT}),
            # Only emptiness removes a node, which is also how a new image rolls in.
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": pool.idle_timeout,
                "budgets": [
                    {"nodes": "0", "reasons": ["Drifted", "Underutilized"]},
                    {"nodes": "100%", "reasons": ["Empty"]},
                ],
            },
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "nodeClassRef": {
                        "group": NODE_CLASS_GROUP,
                        "kind": "EC2NodeClass",
                        "name": node_class,
                    },
                    "expireAfter": "Never",
                    "taints": [marks.pool_taint(name)],
                    "requirements": [
                        {"key": key, "operator": "In", "values": values}
                        for key, values in allowed.items()
                        if values
                    ],
                },
            },
        },
    )


def _notes(name: str, pool: PoolSpec) -> dict[str, str]:
    """What the checks need to know of the pool and cannot read from Karpenter's fields."""
    # Without Neuron's fields, which a spec cannot set and earlier releases cannot read.
    described = [
        {key: value for key, value in asdict(t.resolve()).items() if not key.startswith("neuron")}
        for t in pool.instance_types
        if isinstance(t, InstanceTypeSpec)
    ]
    notes: dict[str, str] = without_none(
        {
            marks.DAEMON_SETS: json.dumps(pool.daemon_sets.as_config()),
            marks.INSTANCE_TYPES: json.dumps(described) if described else None,
            marks.HELPER_POOL: helper_pool_name(name) if pool.has_gpus else None,
        }
    )
    return notes
