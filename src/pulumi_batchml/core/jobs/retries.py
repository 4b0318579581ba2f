"""How a job says whether its gang restarts whole, and how often. The reconciler reads this too."""

from collections.abc import Sequence

from pulumi_batchml.core.kube.objects import Manifest, annotation, dig
from pulumi_batchml.core.model import labels

WAYS = WHOLE, ALONE = "gang", "pod"
DEFAULT_RETRIES = 10
UNCOUNTED = 100_000
"""For an operator's own count, which cannot tell a crash from a lost node."""


def restarts_whole(job: Manifest) -> bool:
    return bool(annotation(job, labels.RESTART) != ALONE)


def retries_of(job: Manifest, operators_limit: Sequence[str]) -> int:
    """A file that was prepared without the gate has its limit at that path."""
    written = str(annotation(job, labels.RETRIES))
    if written.isdecimal() and len(written) < 10:
        return int(written)
    own = dig(job, *operators_limit)
    return own if isinstance(own, int) and own != UNCOUNTED else DEFAULT_RETRIES
