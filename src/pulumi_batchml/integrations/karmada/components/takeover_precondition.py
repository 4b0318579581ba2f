"""Refusing to take over what a Karmada that we did not install already has."""

from typing import Any

import pulumi

from pulumi_batchml.components.precondition import precondition
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, label, name_of, reference
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import Part
from pulumi_batchml.spec.parse import FEDERATION_KEY

# By kind, the label that ours have and what to do about another's.
_NAMED_BY_USERS = {
    "CustomResourceDefinition": (
        labels.JOB_KIND,
        f"keep it, by adding it to {FEDERATION_KEY}.karmada.existingCrds",
    ),
    "Cluster": (labels.MEMBER, "give the member another name, or unjoin that cluster first"),
    "Namespace": (
        labels.TEAM,
        f"give the team another name, or hand the namespace over with the label {labels.TEAM}={{}}",
    ),
}


def takes_nothing_over(part: Part, access: tuple[Any, Any]) -> list[pulumi.Output[Any]]:
    wanted = [o for o in part.items() if isinstance(o, dict) and o["kind"] in _NAMED_BY_USERS]
    if not wanted:
        return []
    unread = "the control plane could not be read"
    fix = f"correct {FEDERATION_KEY}.karmada, or give Federation its kubeconfig"
    return [precondition(access, lambda api: _clashes(api, wanted), unread=unread, fix=fix)]


def _clashes(api: KubeApi, wanted: list[Manifest]) -> list[str]:
    clashes = []
    for obj in wanted:
        mark, fix = _NAMED_BY_USERS[obj["kind"]]
        there = api.get(obj["apiVersion"], obj["kind"], name_of(obj))
        if there and not label(there, mark):
            cause = f"the control plane has a {reference(obj)} of its own"
            clashes.append(f"{cause}\n  fix: {fix.format(name_of(obj))}")
    return clashes
