"""Refusing a job while its namespace is half full of pods.

A job that waits has its pods. If a backlog used up the namespace's count of them, each place that
came free would go to some other half-made gang, and none to a running gang that has lost a pod.
"""

from collections.abc import Sequence

from pulumi_batchml.core import cel
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest

COUNTS = "batchml-counts"
"""The ResourceQuota of `isolation: strict`."""
ROOM_FACTOR = 2
"""How many times a full backlog it allows."""


def backlog_policy(kinds: Sequence[JobKind]) -> list[Manifest]:
    def check(resource: str) -> cel.Check:
        used, hard = (
            f"quantity(string(dyn(params).{part}['count/{resource}'])).asInteger()"
            for part in ("status.used", "spec.hard")
        )
        return cel.Check(
            f"{used} * {ROOM_FACTOR} < {hard}",
            f"This namespace has {{{used}}} {resource}, and the rest of its {{{hard}}} is kept for "
            "the jobs that it has. Fix: delete those that have finished, or submit this one later",
        )

    refusal, binding = cel.policy(
        "team-backlog",
        {**cel.job_targets(kinds), "batch": ["jobs"]},
        in_teams=True,
        variables={},
        checks=[check("pods"), check("services")],
        operations=("CREATE",),
        when=f"!({cel.HAS_OWNER})",  # Otherwise it is part of a job that was accepted.
    )
    # Nothing is counted for the first moments of a namespace.
    refusal["spec"]["failurePolicy"] = "Ignore"
    refusal["spec"]["paramKind"] = {"apiVersion": "v1", "kind": "ResourceQuota"}
    binding["spec"]["paramRef"] = {"name": COUNTS, "parameterNotFoundAction": "Allow"}
    return [refusal, binding]
