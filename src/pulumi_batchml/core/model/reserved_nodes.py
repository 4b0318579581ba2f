"""When a reserved node counts as ending, so that nothing else is bought in its place.

`plan/guard/reserved_first.py` has the same in CEL.
"""

from datetime import datetime

from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label
from pulumi_batchml.core.model import labels

RESERVED, TERMINATING = "reserved", "InstanceTerminating"

RELEASE_SECONDS = 120
"""A free node that is cordoned or deleted has begun to terminate by then. One that has not still
holds a gang, and may for days."""
TERMINATION_SECONDS = 1800
"""An instance that takes longer to end is stuck."""


def is_ending(claim: Manifest, now: float) -> bool:
    def is_within(seconds: int, moment: str | None) -> bool:
        return moment is not None and now - datetime.fromisoformat(moment).timestamp() < seconds

    if label(claim, labels.CAPACITY_TYPE) != RESERVED:
        return False
    given_up = [dig(claim, "metadata", "deletionTimestamp"), annotation(claim, labels.CORDONED_AT)]
    moments = [*given_up, dig(claim, "status", "lastPodEventTime")] if any(given_up) else []
    return any(is_within(RELEASE_SECONDS, moment) for moment in moments) or any(
        is_within(TERMINATION_SECONDS, one.get("lastTransitionTime"))
        for one in dig(claim, "status", "conditions") or ()
        if (one["type"], one["status"]) == (TERMINATING, "True")
    )
