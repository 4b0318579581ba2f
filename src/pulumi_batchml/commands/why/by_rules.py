"""Jobs that cannot start as they are written, by the rules of `batchml check`."""

import shlex

from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import RULES, run_rules
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.schedulers import scheduler_diagnoses

_OF_ADMISSION = ("gang-fits-queue",)

# Only the rules whose error keeps a job from starting. With others it starts, and then does badly.
STOPPING = {
    "gang-queue-exists": Cause.NOT_PREPARED,
    "gang-uses-own-queue": Cause.NOT_PREPARED,
    "gang-scheduler-name": Cause.NOT_PREPARED,
    "gang-matches-pool": Cause.NEVER_FITS,
    "gang-pod-fits-node": Cause.NEVER_FITS,
    "hugepages-need-overlay": Cause.NEVER_FITS,
    "gang-pods-can-coexist": Cause.NEVER_FITS,
    "gang-fits-queue": Cause.NEVER_FITS,
    "gang-fits-resource-quota": Cause.NEVER_FITS,
    "gang-min-exceeds-replicas": Cause.MISCONFIGURED,
    "gang-no-depends-on": Cause.MISCONFIGURED,
    "gang-pod-launches-node": Cause.MISCONFIGURED,
}


def outside_teams(state: JobState) -> Answer | None:
    """Other workloads may well run there, so only a gang that has got nowhere is blamed."""
    gang = state.gang
    if state.description_holder != {} or gang is None or not (gang.family or gang.operator):
        return None
    return Answer(
        Cause.NOT_PREPARED,
        f"namespace {state.namespace} belongs to no team, so it has no queue and no pool",
        _prepare("TEAM"),
        ["it has no ConfigMap batchml-platform"],
        # The cluster may have controllers and queues of its own.
        is_certain=False,
    )


def broken_rule(state: JobState) -> Answer | None:
    if state.described is None or state.gang is None:
        return None
    if state.gang.family is None and state.gang.operator and not state.all_pods:
        summary = "it names no queue, and no gang scheduler"
        return Answer(Cause.NOT_PREPARED, summary, _prepare(state.described.team))
    snapshot, schedulers = state.snapshot, scheduler_diagnoses()
    stopping = {**STOPPING, **state.kind.stopping_rules}
    stopping |= {rule: cause for one in schedulers for rule, cause in one.stopping_rules.items()}
    of_admission = {*_OF_ADMISSION}
    if state.budget is None:  # Behind the gate, a group's phase is no sign that its queue has room.
        of_admission |= {rule for one in schedulers for rule in one.admission_rules}
    queue = snapshot.queue_of(state.gang)
    about = [gang.entry for gang in snapshot.gangs] + ([queue.entry] if queue else [])
    found = {
        finding.rule: finding.fault
        for finding in errors_in(run_rules(snapshot, (r for r in RULES if r.id in stopping)))
        if finding.fault.entry in about
    }
    for rule, cause in stopping.items():
        if rule not in found or (rule in of_admission and _is_past_its_queue(state)):
            continue
        fault = found[rule]
        subject = "" if fault.object == state.gang.reference else f"{fault.object} "
        if rule == "gang-queue-exists" and queue and queue.pool and queue.is_leaf:
            fix = f"have an administrator open queue {queue.name} again"
            return Answer(Cause.MISCONFIGURED, f"it {fault.problem}", fix, rule=rule)
        fix = _prepare(state.described.team) if cause is Cause.NOT_PREPARED else fault.fix
        return Answer(cause, f"{subject}{fault.problem}", fix, rule=rule)
    return None


def _is_past_its_queue(state: JobState) -> bool:
    """What the scheduler did outweighs what the rules expect of it."""
    if any(map(status.gates, state.unplaced)):
        return False
    if state.groups:
        return all(status.phase(group) != "Pending" for group in state.groups)
    return any(status.scheduling_reason(pod) == "Unschedulable" for pod in state.unplaced)


def _prepare(team: str) -> str:
    command = shlex.join(["batchml", "prepare", "JOB.yaml", "--team", team])
    return f"delete it, then: {command} | kubectl apply -f -"
