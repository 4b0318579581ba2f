"""The policy that keeps a pool from buying other nodes while its reserved ones end.

Karpenter frees a pool's limit as soon as a node is deleted, and EC2 frees the reservation only
minutes later. A gang that waits in between would get on-demand nodes, and keep them.
"""

from pulumi_batchml.core.cel import Check, literal, policy
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.reserved_nodes import (
    RELEASE_SECONDS,
    RESERVED,
    TERMINATING,
    TERMINATION_SECONDS,
)

_CLAIM = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim"}
_VARIABLES = {
    # CEL has no clock, but the new claim has just been given its time of creation.
    "now": "timestamp(dyn(object).metadata.creationTimestamp)",
    "isReserved": f"object.spec.requirements.exists(r, r.key == '{labels.CAPACITY_TYPE}' && "
    f"r.operator == 'In' && r.values == ['{RESERVED}'])",
    "isElsewhere": f"object.spec.requirements.exists(r, r.key == '{ZONE}' && r.operator == 'In' && "
    f"!(dyn(params).metadata.labels[?'{ZONE}'].orValue(r.values[0]) in r.values))",
    "givenUp": "[?dyn(params).metadata.?deletionTimestamp, "
    f"?dyn(params).metadata.?annotations[?'{labels.CORDONED_AT}']]",
    "isReleased": "size(variables.givenUp) > 0 && "
    "(variables.givenUp + [?dyn(params).?status.?lastPodEventTime])"
    f".exists(t, variables.now - timestamp(t) < duration('{RELEASE_SECONDS}s'))",
    "isTerminating": "dyn(params).?status.?conditions.orValue([])"
    f".exists(c, c.type == '{TERMINATING}' && c.status == 'True' && "
    f"variables.now - timestamp(c.lastTransitionTime) < duration('{TERMINATION_SECONDS}s'))",
}


def reserved_first(pool: str) -> list[Manifest]:
    """It is evaluated once for each reserved node of the pool."""
    check = Check(
        "variables.isReserved || variables.isElsewhere || "
        "!(variables.isReleased || variables.isTerminating)",
        f"pool {pool} buys no other capacity while its reserved node "
        "{params.metadata.name} is ending",
    )
    rule, binding = policy(
        f"reserved-first-{pool}",
        {"karpenter.sh": ["nodeclaims"]},
        in_teams=None,
        variables=_VARIABLES,
        checks=[check],
        operations=("CREATE",),
        when=f"object.metadata.?labels[?'{labels.POOL}'].orValue('') == {literal(pool)}",
    )
    # A fault in it may cost money, and must never keep a gang from its nodes.
    rule["spec"] |= {"paramKind": _CLAIM, "failurePolicy": "Ignore"}
    reserved = {"matchLabels": {labels.POOL: pool, labels.CAPACITY_TYPE: RESERVED}}
    binding["spec"]["paramRef"] = {"selector": reserved, "parameterNotFoundAction": "Allow"}
    return [rule, binding]
