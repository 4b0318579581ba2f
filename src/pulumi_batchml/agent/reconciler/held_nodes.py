"""Keeping a restarting gang's nodes from other pods, and from Karpenter."""

from collections.abc import Mapping
from functools import partial

from pulumi_batchml.agent.gate.model import Key
from pulumi_batchml.agent.gate.restarts import hold_name
from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.workers import Rank, Workers
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label
from pulumi_batchml.core.model import labels

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def hold_nodes(client: Client, cluster: Cluster, workers: Workers, held: Mapping[str, Key]) -> None:
    """Holds these and frees all others. The marks are on the nodes, so any leader can free them."""
    wanted = {node: hold_name(key) for node, key in held.items()}
    for node, name in wanted.items() ^ cluster.held_nodes.items():
        if wanted.get(node, name) == name:
            workers.attempt(
                ("hold", node), Rank.HOLD, partial(_mark, client, node, wanted.get(node))
            )


def return_patch(pod: Manifest, key: Key) -> Manifest:
    """For a pod at the gate: it may use its gang's nodes, and prefers them to other idle ones."""
    on_held = {"key": labels.HELD, "operator": "In", "values": [hold_name(key)]}
    wish = {"weight": 100, "preference": {"matchExpressions": [on_held]}}
    wishes = [*(dig(pod, "spec", "affinity", "nodeAffinity", _PREFERRED) or ()), wish]
    tolerations = [*(pod["spec"].get("tolerations") or ()), labels.hold_taint(hold_name(key))]
    return {
        "spec": {"tolerations": tolerations, "affinity": {"nodeAffinity": {_PREFERRED: wishes}}}
    }


def _mark(client: Client, name: str, hold: str | None) -> bool:
    path = f"/api/v1/nodes/{name}"
    if not (node := client.get(path)) or label(node, labels.HELD) == hold:
        return True
    taints = [one for one in dig(node, "spec", "taints") or () if one["key"] != labels.HELD]
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],
        "labels": {labels.HELD: hold},
    }
    if annotation(node, labels.HELD) or not annotation(node, labels.DO_NOT_DISRUPT):
        metadata["annotations"] = dict.fromkeys(
            (labels.HELD, labels.DO_NOT_DISRUPT), hold and "true"
        )
    patch = {
        "metadata": metadata,
        "spec": {"taints": [*taints, labels.hold_taint(hold)] if hold else taints},
    }
    return client.patch(path, patch, "held for a gang that restarts" if hold else "no longer held")
