"""Refusing to take over what a Karmada that we did not install already has."""

import asyncio
from typing import Any

import pulumi

from pulumi_batchml.components.base import reported
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.kube.objects import Manifest, label, name_of, reference
from pulumi_batchml.model import marks
from pulumi_batchml.model.plan import Part
from pulumi_batchml.spec.parse import FEDERATION_KEY

# By kind, the label that ours have and what to do about another's.
_NAMED_BY_USERS = {
    "CustomResourceDefinition": (
        marks.JOB_KIND,
        f"keep it, by adding it to {FEDERATION_KEY}.karmada.existingCrds",
    ),
    "Cluster": (marks.MEMBER, "give the member another name, or unjoin that cluster first"),
    "Namespace": (
        marks.TEAM,
        f"give the team another name, or hand the namespace over with the label {marks.TEAM}={{}}",
    ),
}


def takes_nothing_over(part: Part, access: tuple[Any, Any]) -> list[pulumi.Output[Any]]:
    """For `depends_on`. A preview that cannot ask leaves it to the update."""
    wanted = [o for o in part.items() if isinstance(o, dict) and o["kind"] in _NAMED_BY_USERS]

    async def check(values: list[Any]) -> None:
        with reported():
            try:
                found = await asyncio.to_thread(lambda: _clashes(KubeApi(*values), wanted))
            except ApiError as error:
                if pulumi.runtime.is_dry_run():
                    return
                raise BatchmlError(
                    f"the control plane could not be read: {error}\n"
                    f"  fix: correct {FEDERATION_KEY}.karmada, or give Federation its kubeconfig"
                ) from None
            if found:
                raise BatchmlError("\n".join(found))

    return [pulumi.Output.all(*access).apply(check)] if wanted else []


def _clashes(api: KubeApi, wanted: list[Manifest]) -> list[str]:
    clashes = []
    for obj in wanted:
        mark, fix = _NAMED_BY_USERS[obj["kind"]]
        there = api.get(obj["apiVersion"], obj["kind"], name_of(obj))
        if there and not label(there, mark):
            cause = f"the control plane has a {reference(obj)} of its own"
            clashes.append(f"{cause}\n  fix: {fix.format(name_of(obj))}")
    return clashes
