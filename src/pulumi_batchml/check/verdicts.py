"""Whether each gang fits. That is claimed only where all that bears on it was read."""

from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.cheap import record
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.engine import Run
from pulumi_batchml.check.rules.finding import UNDECIDED
from pulumi_batchml.check.unread import Unread
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.queue import Queue

FITS, CANNOT_FIT = "fits", "cannot fit"
_OVERLAID = (
    "some gangs are undecided because a kustomization changes them or their cluster; "
    "name its overlay in .batchml.yaml"
)


@record
class Verdict:
    """Whether one gang fits its pools and quotas."""

    fit: GangFit
    answer: str
    members: Sequence[str] | None = None
    """In a federation, those that can run it, the chosen one first."""
    cluster: str | None = None
    """Where the settings name clusters."""
    queues: Sequence[Queue] = ()
    """Its own, and those above it."""

    @property
    def grounds(self) -> Iterator[Entry]:
        """The pools and queues that its answer rests on."""
        pools = [role.pool.entry for role in self.fit.roles if role.pool]
        return filter(None, [*pools, *(queue.entry for queue in self.queues)])

    @property
    def nodes(self) -> Mapping[str, int] | None:
        """By pool, where that is known."""
        nodes = attempt(lambda: self.fit.nodes) if self.answer != UNDECIDED else None
        return None if is_unknown(nodes) else nodes


def verdicts_on(
    snapshot: Snapshot,
    run: Run,
    unread: Sequence[Entry | None],
    overlaid: Mapping[Place | None, bool],
) -> tuple[list[Verdict], set[str]]:
    """With the reasons for doubt that no finding gives."""
    changed = [entry for entry in snapshot.inventory.entries if entry.place in overlaid]
    missed = Unread(unread, snapshot)
    overturning = {
        FITS: Unread(changed, snapshot),
        CANNOT_FIT: Unread([entry for entry in changed if overlaid[entry.place]], snapshot),
    }
    verdicts, doubts = [], set()
    for fit in snapshot.fits:
        answer = CANNOT_FIT if fit.entry in run.stopped else FITS
        if answer == FITS and (run.doubts(fit.entry) or missed.could_change(fit)):
            answer = UNDECIDED.value
        elif overturning[answer].could_change(fit):
            answer = UNDECIDED.value
            doubts.add(_OVERLAID)
        verdicts.append(
            Verdict(fit, answer, queues=_queues(fit, snapshot) if answer == FITS else ())
        )
    return verdicts, doubts


def _queues(fit: GangFit, snapshot: Snapshot) -> Sequence[Queue]:
    family, queue = fit.gang.family, snapshot.queue_of(fit.gang)
    return snapshot.setups[family].lineage(queue) if family and queue else ()
