"""Releasing nodes that are old, or that a gang has given up: cordoned, then ended once free."""

from collections import Counter
from collections.abc import Collection

from pulumi_batchml.agent.gate.model import Place
from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import KARPENTER, UNFINISHED, View, holds, is_going
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label, name_of, timestamp
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.reserved_nodes import RESERVED

_PASSES_TO_RESTART = 3
"""An operator that restarts a gang whole has made its new pods by then."""
_PASSES_TO_LAUNCH = 6
"""Karpenter has launched by then whatever it can for a pod."""
_PASSES_TO_SETTLE = 60
"""A node that is still coming or going by then may be stuck."""


class Nodes:
    """A node that someone else cordoned, or marked do-not-disrupt, is left alone."""

    def __init__(self) -> None:
        self._waited: Counter[str] = Counter()
        self._waited_in_vain: Counter[str] = Counter()
        self._tenants: dict[tuple[str, str], int] = {}
        """By node and job, the passes for which the node is still kept for that job."""

    def release(self, client: Client, view: View, given_up: Collection[Place]) -> None:
        self._note_tenants(view)
        kept = {node for node, _ in self._tenants}
        for name, pool in view.pools.items():
            claims = view.claims_of(name)
            old = [claim for claim in claims if holds(claim, "Drifted")]
            is_needed = self._is_stuck(view, name, old) or self._is_restarting(view, name)
            if is_needed or annotation(pool, labels.KEEP_OLD_NODES):
                old = []
            for claim in claims:
                node = view.nodes.get(dig(claim, "status", "nodeName"))
                if node is None or is_going(claim):
                    continue
                is_free = view.is_free(claim) and name_of(node) not in kept
                places = {(name, None), (name, label(claim, ZONE))}
                is_given_up = is_free and not places.isdisjoint(given_up)
                why = "old" if claim in old else "idle past a start deadline" * is_given_up
                _step(client, claim, node, "" if _is_pinned(node) else why, is_free)

    def _note_tenants(self, view: View) -> None:
        unsettled = {pod.owner for pod in view.pods if pod.is_ending or not pod.node}
        self._tenants = {
            (node, job): _PASSES_TO_RESTART if job in unsettled else passes - 1
            for (node, job), passes in self._tenants.items()
            if node in view.nodes and (passes > 0 or job in unsettled)
        } | dict.fromkeys(_placed(view), _PASSES_TO_RESTART)

    def _is_restarting(self, view: View, pool: str) -> bool:
        """Whether a gang that runs, or has just run, lacks a node.

        A gated pod counts only if its job has lost a node: an elastic job's may wait for ever.
        """
        displaced = {job for _, job in self._tenants.keys() - _placed(view)}
        return any(
            pod.owner in displaced or (pod.wants_node and any(p.node for p in view.gangs[pod.gang]))
            for pod in view.unplaced
            if pod.pool == pool
        )

    def _is_stuck(self, view: View, pool: str, old: list[Manifest]) -> bool:
        """Whether a pod gets no other node."""
        waits = any(pod.pool == pool and pod.wants_node for pod in view.unplaced)
        is_changing = any(map(view.is_free, old)) or any(
            is_going(claim) or not holds(claim, "Initialized") for claim in view.claims_of(pool)
        )
        self._waited[pool] = self._waited[pool] + 1 if waits else 0
        in_vain = self._waited_in_vain[pool] + 1 if waits and not is_changing else 0
        self._waited_in_vain[pool] = in_vain
        return in_vain > _PASSES_TO_LAUNCH or self._waited[pool] > _PASSES_TO_SETTLE


def _placed(view: View) -> set[tuple[str, str]]:
    return {(pod.node, pod.owner) for pod in view.pods if pod.node}


def _is_pinned(node: Manifest) -> bool:
    return bool(annotation(node, labels.DO_NOT_DISRUPT) == "true")


def _step(client: Client, claim: Manifest, node: Manifest, why: str, is_free: bool) -> None:
    """One step in each pass, so that the scheduler has seen the cordon before the node goes."""
    is_marked, is_cordoned = annotation(node, labels.CORDONED), dig(node, "spec", "unschedulable")
    if (why and not is_cordoned) or (is_marked and not why):
        if label(claim, labels.CAPACITY_TYPE) == RESERVED:  # Admission can see only the claim.
            noted = {
                "metadata": {"annotations": {labels.CORDONED_AT: timestamp() if why else None}}
            }
            client.patch(f"{KARPENTER}/nodeclaims/{name_of(claim)}", noted, "")
        patch = {
            "metadata": {"annotations": {labels.CORDONED: why or None}},
            "spec": {"unschedulable": bool(why)},
        }
        done = f"cordoned, since it is {why}" if why else "uncordoned"
        client.patch(f"/api/v1/nodes/{name_of(node)}", patch, done)
    elif is_marked and is_free and _has_only_daemons(client, node):
        client.delete(f"{KARPENTER}/nodeclaims/{name_of(claim)}", f"released, since it is {why}")


def _has_only_daemons(client: Client, node: Manifest) -> bool:
    pods = client.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name_of(node)},{UNFINISHED}")
    owners = (dig(pod, "metadata", "ownerReferences", 0, "kind") for pod in pods)
    return all(owner in ("DaemonSet", "Node") for owner in owners)
