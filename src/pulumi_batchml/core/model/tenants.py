"""Which pods may share a node.

Schedulers pack small pods onto any node with room, so one team's could each pin a node of another.
"""

from pulumi_batchml.core.kube.objects import MAX_NAME_LENGTH, Manifest, dig
from pulumi_batchml.core.kube.placement import HOSTNAME
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.queue import Budget

ANY_TENANT = {"key": labels.TENANT, "operator": "Exists"}

_QUOTAS_IN_GPUS = "quotas.in-gpus"  # No team has a dot in its name.


def tenant_of(budget: Budget, is_preemptible: bool) -> str:
    """Evicting a team's preemptible pods must free whole nodes, so they are a tenant too."""
    if budget.gpus:
        return _QUOTAS_IN_GPUS
    # A team's name is at least two characters shorter than its queue's.
    return f"{budget.team}{'.preemptible' * is_preemptible}"[:MAX_NAME_LENGTH]


def apart_from_others(tenant: str) -> Manifest:
    """A term of required anti-affinity. It also keeps those others off the pod's node."""
    others = [dict(ANY_TENANT), {"key": labels.TENANT, "operator": "NotIn", "values": [tenant]}]
    return {
        "topologyKey": HOSTNAME,
        "namespaceSelector": {},
        "labelSelector": {"matchExpressions": others},
    }


def is_about_tenants(term: object) -> bool:
    """Such a term reaches no further than the pod's own node, and only pods that are labelled."""
    expressions = dig(term, "labelSelector", "matchExpressions")
    return (
        dig(term, "topologyKey") == HOSTNAME
        and isinstance(expressions, list)
        and ANY_TENANT in expressions
    )
