"""How a job says whether its gang restarts whole, and how often. The reconciler reads this too."""

from pulumi_batchml.core.kube.objects import Manifest, annotation
from pulumi_batchml.core.model import labels

WAYS = WHOLE, ALONE = "gang", "pod"
DEFAULT_RETRIES = 10
UNCOUNTED = 1_000_000
"""For an operator's own count, which cannot tell a crash from a lost node."""


def restarts_whole(job: Manifest) -> bool:
    return bool(annotation(job, labels.RESTART) != ALONE)


def retries_of(job: Manifest, operators_limit: int | None = None) -> int:
    written = str(annotation(job, labels.RETRIES))
    if written.isdecimal() and len(written) < 10:
        return int(written)
    return DEFAULT_RETRIES if operators_limit in (None, UNCOUNTED) else operators_limit or 0
