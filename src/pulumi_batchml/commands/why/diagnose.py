"""The checks in their order. The first that has an answer gives the cause."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from pulumi_batchml.commands.why import by_rules, status
from pulumi_batchml.commands.why import pod_creation as making
from pulumi_batchml.commands.why import quota_gate as gate
from pulumi_batchml.commands.why import scheduled_pods as placed
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.broken_nodes import sick_node
from pulumi_batchml.commands.why.job_state import Case
from pulumi_batchml.commands.why.karpenter import missed_deadline, missing_nodes
from pulumi_batchml.commands.why.karpenter_events import said_of
from pulumi_batchml.commands.why.lifecycle import not_trying
from pulumi_batchml.commands.why.reader import POD, Refusal, Sight
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.integrations.schedulers.volcano import why as volcano
from pulumi_batchml.integrations.schedulers.yunikorn import why as yunikorn

_WARNINGS_SHOWN = 4


@dataclass(frozen=True)
class Diagnosis:
    """The job, its cause, and what the user's rights hid."""

    job: Manifest
    answer: Answer
    refusals: list[Refusal]


def diagnose(api: KubeApi, asked: Manifest, now: float) -> Diagnosis:
    case = Case(Sight(api), asked, now)
    answer = next(filter(None, (check(case) for check in _CHECKS)), None) or _cannot_tell(case)
    return Diagnosis(case.job, answer, case.sight.refusals)


def _ended(case: Case) -> Answer | None:
    """A job that failed before it ever ran has a better answer than that it failed."""
    answer = not_trying(case)
    if answer is None or answer.cause is not Cause.FAILED:
        return answer
    if given_up := yunikorn.gave_up(case):
        return by_rules.broken_rule(case) or given_up
    is_unsubmitted = dig(case.job, "status", "applicationState", "state") and not case.all_pods
    return (making.refused(case) if is_unsubmitted else None) or answer


def _blind(case: Case) -> Answer | None:
    if case.sight.all(POD, case.namespace) is not None:
        return None
    fix = "ask again as a member of its team"
    return Answer(Cause.UNKNOWN, "cannot tell without its pods", fix, is_certain=False)


def _too_early(case: Case) -> Answer | None:
    if case.is_settled:
        return None
    summary = f"it last moved on {status.span(case.quiet_for)} ago, and no fault shows yet"
    return Answer(Cause.TOO_EARLY, summary, "ask again in a minute", _state(case))


def _no_scheduler(case: Case) -> Answer | None:
    waiting = [*case.unplaced, *case.groups]
    is_untouched = (
        all(status.verdict(pod) in (None, "SchedulingGated") for pod in case.unplaced)
        and not any(map(status.node_of, case.all_pods))
        and all(status.phase(group) == "Pending" for group in case.groups)
    )
    if not waiting or not is_untouched or case.events_of(waiting):
        return None
    return Answer(
        Cause.NO_SCHEDULER,
        f"its scheduler has said nothing of it in {status.span(case.quiet_for)}, so it is down "
        "or does not take these pods",
        "have an administrator run batchml doctor, and read the scheduler's log",
        _state(case),
        is_certain=False,  # Events expire.
    )


def _cannot_tell(case: Case) -> Answer:
    evidence = _state(case)
    asking = [pod for pod in case.unplaced if status.verdict(pod) == "Unschedulable"]
    for pod in asking[:1]:
        said = status.reason_of(status.condition(pod, "PodScheduled"))
        evidence.append(f"Pod/{name_of(pod)}: {said}")
        if not said_of(case, asking):
            evidence.append("no event of Karpenter's is on these pods: it may be down")
    warnings = {(e.kind, e.reason): e for e in case.events if e.is_warning}
    evidence += map(case.quote, sorted(warnings.values(), key=lambda e: e.last)[-_WARNINGS_SHOWN:])
    fix = "have an administrator run batchml doctor"
    if case.sight.refusals:
        fix = "have an administrator ask again, who may see more, and run batchml doctor"
    summary = "cannot tell: it is not running, and no known cause shows"
    return Answer(Cause.UNKNOWN, summary, fix, evidence, is_certain=False)


def _state(case: Case) -> list[str]:
    phases = Counter(map(status.phase, case.pods))
    pods = ", ".join(f"{count} {phase}" for phase, count in sorted(phases.items())) or "none"
    groups = [f"PodGroup/{name_of(group)} is {status.phase(group)}" for group in case.groups]
    return [f"pods: {pods}; it needs {case.needed}", *groups]


# What is seen to be wrong comes before what is only awaited, and a job's own faults before the
# platform's: nobody should wait hours for quota, and then learn of a missing claim.
_CHECKS: tuple[Callable[[Case], Answer | None], ...] = (
    _ended,
    _blind,
    placed.running,
    sick_node,
    placed.failing_container,
    placed.failing_mount,
    placed.pods_starting,
    by_rules.broken_rule,
    yunikorn.gave_up,
    making.refused,
    making.foreign_gate,
    making.missing_claim,
    by_rules.outside_teams,
    making.no_operator,
    volcano.held_by_queue,
    yunikorn.held_by_queue,
    gate.held_by_queue,
    missed_deadline,
    volcano.hidden_pods,
    missing_nodes,
    _too_early,
    _no_scheduler,
)
