"""Which Volcano Jobs their controller restarts whole."""

from pulumi_batchml.core.kube.objects import Manifest


def policies_for(holder: Manifest, event: str) -> list[Manifest]:
    """Those of a job's spec, or of one task."""
    return [
        policy
        for policy in holder.get("policies") or ()
        if {event, "*"} & {policy.get("event"), *(policy.get("events") or ())}
    ]


def restarts_job(spec: Manifest) -> bool:
    """Whether it has a fixed size, a failed pod restarts all of it, and nothing restarts less."""
    holders = (spec, *(spec.get("tasks") or ()))
    actions = {str(one.get("action")) for its in holders for one in its.get("policies") or ()}
    on_failure = {one.get("action") for one in policies_for(spec, "PodFailed")}
    restarts = {action for action in actions if action.startswith("Restart")}
    return on_failure == restarts == {"RestartJob"} and _needs_every_pod(spec)


def _needs_every_pod(spec: Manifest) -> bool:
    """But for those that are made once others run, which its minimum must leave out."""
    tasks = [task for task in spec.get("tasks") or () if not task.get("dependsOn")]
    floors = sum(task.get("minAvailable", task.get("replicas")) or 0 for task in tasks)
    return bool((spec.get("minAvailable") or floors) >= sum(t.get("replicas") or 0 for t in tasks))
