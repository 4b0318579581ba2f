"""A gang that the reconciler holds at the quota gate, on a scheduler that needs one."""

from pulumi_batchml.agent.scheduler_parts import group_of
from pulumi_batchml.commands.why import quota, status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.reader import POD
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.objects import Manifest, dig, label
from pulumi_batchml.core.kube.resources import describe, passed, total
from pulumi_batchml.core.model import labels


def held_by_queue(state: JobState) -> Answer | None:
    held = list(filter(_is_held, state.unplaced))
    if not held or len(held) < len(state.unplaced):
        return None
    family = state.snapshot.around.family_of(dig(held[0], "spec", "schedulerName"))
    name = _queue_of(held[0], family)
    queue = state.snapshot.queues.get(name)
    ceiling = queue.ceiling if queue else {}
    wanted = state.gang.minimum_requests if state.gang else quota.size_of(state.pods)
    if len(held) < len(state.pods):  # It is in, and asks for more.
        wanted = quota.size_of(state.pods)
    for resource in passed(wanted, ceiling)[:1]:
        return quota.never_fits(name, resource, wanted, ceiling)

    pods, sees_all = quota.users_of(state, queue, POD)
    gangs: dict[object, list[Manifest]] = {}
    for pod in pods:
        if _queue_of(pod, family) == name and not (status.is_over(pod) or state.owns(pod)):
            key = pod["metadata"]["namespace"], group_of(pod) or pod["metadata"]["name"]
            gangs.setdefault(key, []).append(pod)
    sizes = [(own, quota.size_of(p for p in own if not _is_held(p))) for own in gangs.values()]
    used = total(size for _, size in sizes)
    short = passed(total([used, wanted]), ceiling)
    resource = short[0] if short else quota.main_resource(wanted)
    behind = [quota.job_ahead(state, own[0], size, resource) for own, size in sizes if size]
    ahead = [own for own, size in sizes if not size and _turn(own) < _turn(held)]
    behind += [quota.job_ahead(state, own[0], None, resource) for own in sorted(ahead, key=_turn)]
    if short:
        summary = quota.shortfall(name, resource, wanted, used, ceiling)
        return quota.waiting(summary, behind, sees_all)
    if ahead or (state.is_settled and not sees_all):
        summary = f"queue {name} starts its gangs in turn, and another's comes first"
        return quota.waiting(summary, behind, sees_all, is_certain=bool(ahead))
    if not state.is_settled:
        return None
    return Answer(
        Cause.GUARD_DOWN,
        f"queue {name} has room for its {describe(resource, wanted.get(resource, 0))}, but its "
        "pods are still at the quota gate. The reconciler lifts that once all of them and their "
        "PodGroup exist",
        f"have an administrator read the log of {labels.SYSTEM_NAMESPACE}/{labels.RECONCILER}",
        [f"it has {len(state.pods)} pods, and needs {state.minimum}"],
        is_certain=False,
    )


def _is_held(pod: Manifest) -> bool:
    return labels.QUOTA_GATE in status.gates(pod)


def _queue_of(pod: Manifest, family: Family | None) -> str:
    marked = dig(pod, "metadata", *family.queue_mark) if family else None
    return str(marked or label(pod, labels.QUEUE))


def _turn(pods: list[Manifest]) -> tuple[int, float]:
    return -max(dig(pod, "spec", "priority") or 0 for pod in pods), min(map(status.created, pods))
