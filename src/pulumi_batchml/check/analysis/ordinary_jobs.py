"""Which of the Jobs that are no gangs are held to the pool that they name."""

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.unknown import attempt


def with_pinned_jobs(snapshot: Snapshot) -> list[GangFit]:
    """The gangs, and each such Job that names a pool, or whose unknown values may."""
    ordinary = snapshot.ordinary_fits if snapshot.pools else ()
    return [*snapshot.fits, *(fit for fit in ordinary if attempt(_is_pinned, fit) is not False)]


def with_stranded_jobs(snapshot: Snapshot) -> list[GangFit]:
    """The gangs, and each such Job that likewise has no node there."""
    pinned = snapshot.once(with_pinned_jobs)[len(snapshot.fits) :]
    return [*snapshot.fits, *(fit for fit in pinned if attempt(_is_stranded, fit) is not False)]


def _is_pinned(fit: GangFit) -> bool:
    """Not to a pool of ours, for which admission would first change it."""
    return any(
        one.placement.is_confined and not any(pool.is_ours for pool in one.placement.selected)
        for one in fit.roles
    )


def _is_stranded(fit: GangFit) -> bool:
    return any(not one.machines and one.gap is None for one in fit.roles)
