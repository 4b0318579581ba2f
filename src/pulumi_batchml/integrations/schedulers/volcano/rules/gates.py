"""When Volcano hides a gang's pods from Karpenter."""

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.schedulers.volcano.detect import ADD_GATE
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO


def is_gated(gang: Gang, snapshot: Snapshot) -> bool:
    """Whether its pods are hidden until their queue has room."""
    if snapshot.is_held_by_gate(snapshot.queue_of(gang)):
        return True
    is_marked = all(
        VOLCANO_GATE in role.annotations for role in gang.roles if not role.starts_later
    )
    return is_marked or snapshot.admission.applies(ADD_GATE, gang.namespace)


def awaits_admission(gang: Gang, snapshot: Snapshot) -> bool:
    """Whether Karpenter sees none of its pods until Volcano has admitted it."""
    return gang.family is VOLCANO and (gang.waits_for_queue or is_gated(gang, snapshot))
