"""Rules about elastic jobs that nothing scales."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.read import TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE

_POLICY = ("spec", "elasticPolicy")
_SCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))


@rule(
    "elastic-can-grow",
    WARNING,
    gangs_of(TRAINING),
    TRAINING_RELEASE,
    unless=("elastic-policy-outranked",),
)
def elastic_can_grow(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The operator makes as many Workers as `replicas` says. It adds an autoscaler only for an
    elasticPolicy with metrics, and otherwise maxReplicas only tells torchrun how many may join.

    Fix: set the Workers' replicas to maxReplicas, or give the policy metrics.
    """
    if (most := gang.entry.at(*_POLICY, "maxReplicas")) is None or not gang.is_elastic:
        return
    if gang.entry.at(*_POLICY, "metrics") is not None or most <= gang.replicas:
        return
    if snapshot.queues:  # On our own platform, prepare writes the bounds.
        return
    targets = (one.at("spec", "scaleTargetRef", "name") for one in snapshot.inventory.of(*_SCALERS))
    if gang.name in targets:
        return
    for role in (role for role in gang.roles if role.name == "Worker"):
        problem = (
            f"has a maxReplicas of {most} and no metrics, so it stays at {gang.replicas} pods "
            "unless somebody scales it"
        )
        due = most - (gang.replicas - role.replicas)
        fix = f"set Worker's replicas to {due}, or lower maxReplicas to {gang.replicas}"
        yield gang_fault(gang, problem, fix, (*_POLICY, "maxReplicas"))
