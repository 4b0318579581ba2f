"""Handing a job's retries to the gate, which counts only the job's own crashes."""

from collections.abc import Iterator

from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.jobs.retries import WAYS
from pulumi_batchml.core.kube.objects import Manifest, branch, dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.model import labels

_NOTES = ("metadata", "annotations")


def set_restarts(job: Manifest, kind: JobKind, has_gate: bool) -> None:
    way, retries = (dig(job, *_NOTES, key) for key in (labels.RESTART, labels.RETRIES))
    if way not in (None, *WAYS):
        raise FieldError((*_NOTES, labels.RESTART), f"must be {' or '.join(WAYS)}, not {way!r}")
    if retries is not None:
        text = label_text(retries)
        if not (text.isascii() and text.isdecimal() and len(text) < 6):
            problem = f'must be a whole number below 100,000, such as "3", not {retries!r}'
            raise FieldError((*_NOTES, labels.RETRIES), problem)
        retries = int(text)
    counted = kind.set_restarts(job, retries, has_gate)
    if counted is not None:
        branch(job, *_NOTES)[labels.RETRIES] = str(counted)
    elif retries is not None:
        del job["metadata"]["annotations"][labels.RETRIES]


def retry_notes(original: Manifest, prepared: Manifest) -> Iterator[str]:
    before, after = (dig(job, *_NOTES, labels.RETRIES) for job in (original, prepared))
    if before is None and after is not None:
        yield f"its retries are now {labels.RETRIES}: {after}, which counts only its own crashes"
