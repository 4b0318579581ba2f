"""Holding a platform back if it would take over objects that are someone else's."""

from typing import Any

import pulumi

from pulumi_batchml.components.precondition import precondition
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, annotation, name_of, reference
from pulumi_batchml.core.model.plan import FORCED, PATCHES, Plan

# All else is in one of these namespaces, or has a name that only this package uses.
_KINDS = (
    "Namespace",
    "NodePool",
    "EC2NodeClass",
    "Queue",
    "PriorityClass",
    "CustomResourceDefinition",
)
_FIX = (
    "rename yours, or use mode: existing for a controller; or hand each over with "
    f"kubectl annotate KIND/NAME {FORCED}=true"
)


def takes_only_its_own(plan: Plan, access: tuple[Any, Any]) -> pulumi.Output[Any]:
    """The provider updates what exists, so as to take kept objects back."""
    wanted = [o for o in plan.objects() if o["kind"] in _KINDS and not annotation(o, PATCHES)]

    def is_foreign(api: KubeApi, obj: Manifest) -> bool:
        found = api.get(obj["apiVersion"], obj["kind"], name_of(obj))
        return found is not None and not annotation(found, FORCED)

    def problems(api: KubeApi) -> list[str]:
        foreign = ", ".join(reference(obj) for obj in wanted if is_foreign(api, obj))
        return [f"the cluster already has {foreign}\n  fix: {_FIX}"] if foreign else []

    fix = "correct the kubeconfig or context, or its rights"
    return precondition(access, problems, unread="the cluster could not be read", fix=fix)
