"""Jobs whose pods cannot be made. Only their operators' Events tell of that."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pulumi_batchml.agent.gate.model import Gang, Key
from pulumi_batchml.agent.gate.reading import Home, seconds_at
from pulumi_batchml.agent.reconciler.cache import Source
from pulumi_batchml.agent.reconciler.jobs import ListedJob
from pulumi_batchml.core.kube.objects import Manifest, dig

_NO_JOBS = ",".join(f"involvedObject.kind!={kind}" for kind in ("Pod", "PodGroup", "Node"))
WARNINGS = Source("v1", "Event", "events", {"fieldSelector": f"type=Warning,{_NO_JOBS}"})
LONGEST_QUOTE = 600

# Operators give a refusal many reasons, but all pass the API server's words on.
_REFUSED = re.compile(r"is forbidden|is invalid|denied (the )?request")
_OF_THE_PLATFORM = re.compile(r"failed calling webhook|[Tt]he guard did not (answer|add)")
_QUOTA_IN_USE = re.compile(r"exceeded quota.* used: \S*=[1-9]")
_GO_STATUS = re.compile(r'Message:"((?:[^"\\]|\\.)+)')


class Refusal(NamedTuple):
    at: float
    namespace: str
    uid: str
    """That of the object whose pod was refused."""
    text: str


def read_refusal(event: Manifest) -> Refusal | None:
    text, uid = event.get("message") or "", dig(event, "involvedObject", "uid")
    if not (uid and _REFUSED.search(text)) or _OF_THE_PLATFORM.search(text):
        return None
    if dumped := _GO_STATUS.search(text):  # One operator prints the whole structure.
        text = dumped[1].replace('\\"', '"')
    text = text.removeprefix("(combined from similar events): ")
    return Refusal(last_seen(event), event["metadata"]["namespace"], uid, text[:LONGEST_QUOTE])


def last_seen(event: Manifest) -> float:
    latest = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return seconds_at(latest or event["metadata"]["creationTimestamp"])


def with_refusals(
    gangs: Mapping[Key, Gang],
    refusals: Iterable[Refusal],
    top_job: Callable[[str], ListedJob | None],
    homes: Mapping[str, Home],
) -> Mapping[Key, Gang]:
    """A job that has no pod at all gets a gang here."""
    latest: dict[tuple[str, str], Refusal] = {}
    for refusal in sorted(one for one in refusals if one.namespace in homes):
        job = top_job(refusal.uid)
        latest[refusal.namespace, job.core.uid if job else refusal.uid] = refusal
    if not latest:
        return gangs
    by_maker = defaultdict(list)
    for gang in gangs.values():
        by_maker[gang.key[0], gang.maker].append(gang)
    refused = {
        gang.key: gang._replace(refusal=refusal.text)
        for maker, refusal in latest.items()
        for gang in by_maker.get(maker) or _podless(top_job(refusal.uid), homes[maker[0]], maker[0])
        if _holds_back(refusal, gang)
    }
    return {**gangs, **refused} if refused else gangs


def _podless(listed: ListedJob | None, home: Home, namespace: str) -> list[Gang]:
    if listed is None or listed.core.namespace != namespace:
        return []
    job, queues = listed.core, [home.queues[pool] for pool in listed.pools & home.queues.keys()]
    title = f"{job.kind} {namespace}/{job.name}"
    return [
        Gang((namespace, f"{queue}/{job.uid}"), home.team, queue, title, job.created, job=job)
        for queue in sorted(queues)[:1]
    ]


def _holds_back(refusal: Refusal, gang: Gang) -> bool:
    if gang.job and not gang.job.is_active:
        return False
    if not (gang.inside or gang.is_at_gate):
        # It holds nothing, and has its turn once other jobs have left the ResourceQuota.
        return not _QUOTA_IN_USE.search(refusal.text)
    lacks_later = gang.missing and gang.admission and not gang.admission.was_whole
    newest = max([gang.grew_at, *(pod.created for pod in gang.inside)])
    # One from before its newest pod is over. Timestamps have whole seconds.
    is_current = refusal.at > newest if gang.started else refusal.at >= newest
    return is_current and bool(gang.wanted is None or (lacks_later and not gang.is_at_gate))
