"""Holding a platform back if it would take over objects that are someone else's."""

import asyncio
from typing import Any

import pulumi

from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.kube.objects import Manifest, annotation, name_of, reference
from pulumi_batchml.model.plan import FORCED, PATCHES, Plan

# All else is in one of these namespaces, or has a name that only this package uses.
_KINDS = (
    "Namespace",
    "NodePool",
    "EC2NodeClass",
    "Queue",
    "PriorityClass",
    "CustomResourceDefinition",
)


def takes_only_its_own(plan: Plan, access: tuple[Any, Any]) -> pulumi.Output[Any]:
    """For `depends_on`. The provider updates what exists, so as to take kept objects back."""
    wanted = [o for o in plan.objects() if o["kind"] in _KINDS and not annotation(o, PATCHES)]

    def is_foreign(api: KubeApi, obj: Manifest) -> bool:
        found = api.get(obj["apiVersion"], obj["kind"], name_of(obj))
        return found is not None and not annotation(found, FORCED)

    def foreign(api: KubeApi) -> list[str]:
        return [reference(obj) for obj in wanted if is_foreign(api, obj)]

    async def check(values: list[Any]) -> None:
        try:
            found = await asyncio.to_thread(lambda: foreign(KubeApi(*values)))
        except ApiError as error:
            if pulumi.runtime.is_dry_run():  # The update asks again.
                return
            raise pulumi.RunError(
                f"the cluster could not be read: {error}\n"
                "  fix: correct the kubeconfig or context, or its rights"
            ) from None
        if found:
            raise pulumi.RunError(
                f"the cluster already has {', '.join(found)}\n"
                "  fix: rename yours, or use mode: existing for a controller; or hand each "
                f"over with kubectl annotate KIND/NAME {FORCED}=true"
            )

    return pulumi.Output.all(*access).apply(check)
