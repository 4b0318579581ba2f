"""Access entries for ARNs that are Outputs.

Each is named after its ARN, as for a plain one. Named by its place in a list, it would be made anew
when another left, which EKS refuses while the old one stands.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from pulumi_batchml.components.spec_outputs import Known
from pulumi_batchml.core.model.plan import AwsResource, Item
from pulumi_batchml.spec.outputs import holds_output

_GROUPS = "kubernetesGroups"
_HASH_LENGTH = 16


def waits_for_names(stage: Sequence[Item]) -> bool:
    return any(isinstance(item, AwsResource) and holds_output(item.name) for item in stage)


async def named(stage: Sequence[AwsResource]) -> list[AwsResource]:
    """One for each ARN. In a preview, one whose ARN is unknown keeps its placeholder."""
    by_name: dict[str, AwsResource] = {}
    for item in stage:
        known = await Known.of(item.name)
        name = known.fill(item.name)
        if (first := by_name.get(name)) is None:
            # A URN is never encrypted.
            digest = hashlib.sha256(name.encode()).hexdigest()[:_HASH_LENGTH]
            shown = f"{name.partition('-')[0]}-{digest}" if known.secrets else name
            by_name[name] = replace(item, name=shown)
        elif _GROUPS in item.inputs:
            groups = sorted({*first.inputs[_GROUPS], *item.inputs[_GROUPS]})
            by_name[name] = replace(first, inputs={**first.inputs, _GROUPS: groups})
    return list(by_name.values())
