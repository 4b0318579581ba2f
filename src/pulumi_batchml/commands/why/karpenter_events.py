"""What Karpenter says on a job's pods, which is all that a researcher sees of it."""

import re
from collections.abc import Iterable

from pulumi_batchml.commands.why.events import Event
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels

NOMINATED, FAILED = "Nominated", "FailedScheduling"
LAUNCH_SECONDS = 20 * 60
"""Karpenter gives a node 5 minutes to launch and 15 to join."""

_FAILURE = "Failed to schedule pod, "
_LIMIT = re.compile(r"(?:exceed limits|limits have been exhausted) for nodepool")
_NAMED_POOL = re.compile(r"nodepool:? \"([^\"]+)\"|NodePool=([\w.-]+)")
_OF_NO_POOL_OF_ITS_OWN = (
    "did not tolerate",
    f'label "{labels.POOL}" does not have known values',
    "nodepool requirements filtered out all",
)


def events_on(state: JobState, pods: Iterable[Manifest]) -> list[Event]:
    """Schedulers use one of the same reasons."""
    events = state.events_of(pods)
    return [e for e in events if e.reason in (NOMINATED, FAILED) and "karpenter" in e.source]


def latest_events(state: JobState, pods: Iterable[Manifest], reason: str) -> list[Event]:
    """The latest event of each pod, where it has that reason. The oldest first."""
    latest = {event.uid: event for event in events_on(state, pods)}
    return sorted((e for e in latest.values() if e.reason == reason), key=lambda e: e.last)


def claim_named(nomination: Event) -> str:
    found = re.search(r"(?:nodeclaim|node)/([\w.-]+)", nomination.message)
    return found[1] if found else ""


def has_nodes_coming(state: JobState) -> bool:
    """Whether Karpenter has lately picked as many nodes as the whole gang needs."""
    words = latest_events(state, state.unplaced, NOMINATED)
    picked = {claim_named(event) for event in words if state.now - event.first < LAUNCH_SECONDS}
    nodes = state.snapshot.fits[0].nodes if state.snapshot.fits else None
    return len(picked) >= (sum(nodes.values()) if nodes else len(state.unplaced))


def objections(failure: Event, pool: str | None) -> list[str]:
    """The message has a part for each pool in the cluster. These are the ones about `pool`."""
    parts = failure.message.rpartition(_FAILURE)[2].split("; ")
    if pool is None:
        return parts
    return [
        part
        for part in parts
        if not any(words in part for words in _OF_NO_POOL_OF_ITS_OWN)
        and all(pool in names for names in _NAMED_POOL.findall(part))
    ]


def is_about_limits(objection: str) -> bool:
    return bool(_LIMIT.search(objection))
