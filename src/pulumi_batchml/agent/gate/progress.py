"""How far a run has got with starting, as its pods tell it."""

from collections import Counter
from collections.abc import Sequence

from pulumi_batchml.agent.gate.gangs import take_place
from pulumi_batchml.agent.gate.model import Admission, Gang, Pod, Shape


def with_progress(gang: Gang, pods: Sequence[Pod], minimum: int) -> Gang:
    """`pods` are all that it has, and `minimum` is its group's."""
    run = gang.admission
    if run is None:
        return gang
    own = [pod for pod in pods if _counts_for(run, pod)]
    started = sum(pod.started is not None for pod in own)
    is_unready = bool(gang.job and gang.job.is_starting) and started == len(own)
    if run.was_whole and started >= minimum and not is_unready:
        return gang
    needed = _needed(run, own)
    stuck = [pod for pod in needed if pod.started is None]
    if run.started is None:
        run = run._replace(started=_start_of(run, needed))
    if not stuck and len(needed) == sum(count for _, count in run.needs):
        run = run._replace(was_whole=True)
    if run.was_whole or is_unready:
        # Any of its pods may be the one that it waits for, be that at the gate or for EC2.
        needed, stuck = own, [] if gang.is_at_gate else own if is_unready else stuck
    if not stuck or gang.wanted or not all(pod.node for pod in needed):
        return gang._replace(admission=run)
    since = max(run.at, *(pod.placed or pod.created for pod in needed))
    return gang._replace(admission=run, stuck=tuple(stuck), stuck_since=since)


def _counts_for(run: Admission, pod: Pod) -> bool:
    if pod.is_placeholder or pod.gone_by is not None or pod.phase == "Failed":
        return False
    return pod.admission.run == run.run if pod.admission else not (run.run or pod.gates)


def _needed(run: Admission, pods: Sequence[Pod]) -> list[Pod]:
    """Those that are furthest on take the places, so that no extra pod holds it back."""
    places: Counter[Shape] = Counter(dict(run.needs))
    in_order = sorted(pods, key=lambda pod: (pod.started is None, not pod.node, pod.started or 0))
    return [pod for pod in in_order if take_place(places, pod.shape)]


def _start_of(run: Admission, needed: Sequence[Pod]) -> float | None:
    """By the pods that it was let in with. Later ones may wait for those, or replace them."""
    # With no gate, a scheduler starts none of a gang's pods before it has them all.
    whole_at = run.at if run.run else min((p.started for p in needed if p.started), default=0)
    first = [pod for pod in needed if pod.created <= whole_at]
    starts = [pod.started for pod in first or needed]
    return max(run.at, *filter(None, starts)) if starts and all(starts) else None
