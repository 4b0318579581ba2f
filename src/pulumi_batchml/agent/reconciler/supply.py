"""What is kept of NodePools, NodeClaims and Nodes, and the pools and supply that the gate sees."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from pulumi_batchml.agent.gate.model import Place, Pool, Supply
from pulumi_batchml.agent.gate.reading import read_pool
from pulumi_batchml.agent.reconciler.cache import report_unreadable
from pulumi_batchml.agent.reconciler.view import is_going
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label, name_of
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels

_LABELS = (labels.POOL, labels.NODE_POOL, labels.CAPACITY_TYPE, ZONE)
_IDENTITY = ("name", "uid", "deletionTimestamp")


def slim_pool(pool: Manifest) -> Manifest:
    metadata = _only(pool["metadata"], (*_IDENTITY, "labels", "annotations"))
    return {"metadata": metadata, "spec": pool.get("spec")}


def slim_node(node: Manifest) -> Manifest:
    metadata = _metadata(node, (labels.CORDONED, labels.DO_NOT_DISRUPT))
    return {"metadata": metadata, "spec": _only(node.get("spec"), ("unschedulable",))}


def slim_claim(claim: Manifest) -> Manifest:
    status = _only(claim.get("status"), ("nodeName", "lastPodEventTime"))
    status["conditions"] = [
        _only(one, ("type", "status", "lastTransitionTime"))
        for one in dig(claim, "status", "conditions") or ()
        if one["status"] == "True"
    ]
    return {"metadata": _metadata(claim, (labels.CORDONED_AT, labels.END_AT)), "status": status}


def pools_in(node_pools: Iterable[Manifest]) -> dict[str, Pool]:
    """Those that have the gate's settings."""
    pools = {}
    for node_pool in node_pools:
        try:
            if annotation(node_pool, labels.ROOM):
                pools[label(node_pool, labels.POOL)] = read_pool(node_pool)
        except Exception as error:
            report_unreadable("NodePool", node_pool, error)
    return pools


def supply_of(
    pools: Mapping[str, Pool],
    node_pools: Collection[Manifest],
    claims: Collection[Manifest],
    nodes: Collection[Manifest],
) -> dict[Place, Supply]:
    """A claim stands for its node until that has joined."""
    joined = {name_of(node) for node in nodes}
    ending = {dig(claim, "status", "nodeName") for claim in claims if is_going(claim)}
    usable = [
        *(n for n in nodes if not (name_of(n) in ending or dig(n, "spec", "unschedulable"))),
        *(claim for claim in claims if dig(claim, "status", "nodeName") not in joined),
    ]
    names: dict[Place, set[str]] = defaultdict(set)
    for one in usable:
        if (pool := label(one, labels.POOL)) in pools and not is_going(one):
            zone = label(one, ZONE) if len(pools[pool].zones) > 1 else None
            names[pool, zone].add(name_of(one))
    return {place: Supply(frozenset(own)) for place, own in names.items()}


def _metadata(obj: Manifest, annotations: Iterable[str]) -> Manifest:
    metadata = obj["metadata"]
    return _only(metadata, _IDENTITY) | {
        "labels": _only(metadata.get("labels"), _LABELS),
        "annotations": _only(metadata.get("annotations"), annotations),
    }


def _only(fields: Manifest | None, keys: Iterable[str]) -> Manifest:
    return {key: fields[key] for key in keys if key in fields} if fields else {}
