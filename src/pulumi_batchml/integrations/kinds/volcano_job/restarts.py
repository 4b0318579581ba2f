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
    """Whether a failed pod restarts all, and nothing restarts fewer: maxRetry counts those too."""
    holders = (spec, *(spec.get("tasks") or ()))
    actions = {str(one.get("action")) for its in holders for one in its.get("policies") or ()}
    on_failure = {one.get("action") for one in policies_for(spec, "PodFailed")}
    restarts = {action for action in actions if action.startswith("Restart")}
    return on_failure == restarts == {"RestartJob"}
