"""Releasing nodes that are old, or that a gang has given up: cordoned, then ended once free."""

from collections.abc import Collection

from pulumi_batchml.kube.objects import Manifest, annotation, dig, name_of
from pulumi_batchml.model import marks
from pulumi_batchml.reconciler.client import Client
from pulumi_batchml.reconciler.view import KARPENTER, UNFINISHED, View, holds, is_going

_PASSES_TO_LAUNCH = 6
"""Karpenter has launched by then whatever it can for a pod."""


class Nodes:
    """A node that someone else cordoned, or marked do-not-disrupt, is left alone."""

    def __init__(self) -> None:
        self._stuck_passes: dict[str, int] = {}

    def release(self, client: Client, view: View, given_up: Collection[str]) -> None:
        for name, pool in view.pools.items():
            claims = view.claims_of(name)
            old = [claim for claim in claims if holds(claim, "Drifted")]
            if self._are_needed(view, name, old) or annotation(pool, marks.KEEP_OLD_NODES):
                old = []
            for claim in claims:
                node = view.nodes.get(dig(claim, "status", "nodeName"))
                if node is None or is_going(claim):
                    continue
                is_given_up = name in given_up and view.is_free(claim)
                why = "old" if claim in old else "idle past a start deadline" * is_given_up
                _step(client, view, claim, node, "" if _is_pinned(node) else why)

    def _are_needed(self, view: View, pool: str, old: list[Manifest]) -> bool:
        """Whether a cordon would stop a gang that has lost a pod, or that gets no other node."""
        waiting = [pod for pod in view.pods if pod.pool == pool and pod.wants_node]
        is_changing = any(map(view.is_free, old)) or any(
            is_going(claim) or not holds(claim, "Initialized") for claim in view.claims_of(pool)
        )
        passes = self._stuck_passes.get(pool, 0) + 1 if waiting and not is_changing else 0
        self._stuck_passes[pool] = passes
        gangs = (view.gangs[gang] for gang in {pod.gang for pod in waiting})
        return passes > _PASSES_TO_LAUNCH or any(pod.node for pods in gangs for pod in pods)


def _is_pinned(node: Manifest) -> bool:
    return bool(annotation(node, marks.DO_NOT_DISRUPT) == "true")


def _step(client: Client, view: View, claim: Manifest, node: Manifest, why: str) -> None:
    """One step in each pass, so that the scheduler has seen the cordon before the node goes."""
    is_marked, is_cordoned = annotation(node, marks.CORDONED), dig(node, "spec", "unschedulable")
    if (why and not is_cordoned) or (is_marked and not why):
        patch = {
            "metadata": {"annotations": {marks.CORDONED: why or None}},
            "spec": {"unschedulable": bool(why)},
        }
        done = f"cordoned, since it is {why}" if why else "uncordoned"
        client.patch(f"/api/v1/nodes/{name_of(node)}", patch, done)
    elif is_marked and view.is_free(claim) and _has_only_daemons(client, node):
        client.delete(f"{KARPENTER}/nodeclaims/{name_of(claim)}", f"released, since it is {why}")


def _has_only_daemons(client: Client, node: Manifest) -> bool:
    pods = client.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name_of(node)},{UNFINISHED}")
    owners = (dig(pod, "metadata", "ownerReferences", 0, "kind") for pod in pods)
    return all(owner in ("DaemonSet", "Node") for owner in owners)
