"""Rules about what Karmada does with Ray's kinds."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.integrations.karmada.analysis import KARMADA, Propagation, propagations

_COLD_START_SECONDS = 600


@rule("karmada-failover-too-eager", WARNING, propagations, KARMADA, KARPENTER)
def too_eager(policy: Propagation, _: Snapshot) -> Iterator[Fault]:
    """A Ray cluster counts as unhealthy while it waits for nodes, so a short toleration moves it on
    before any cluster can start it.

    Fix: raise tolerationSeconds above a cold start, or use no failover.
    """
    if policy.target[0].startswith("ray.io/") and policy.at("failover", "application") is not None:
        path = ("failover", "application", "decisionConditions", "tolerationSeconds")
        seconds = 300 if policy.at(*path) is None else policy.at(*path)
        if seconds < _COLD_START_SECONDS:
            problem = (
                f"moves a {policy.target[1]} on after {seconds} s, less than a cold start takes"
            )
            fix = "set tolerationSeconds to 1800, or remove the failover"
            yield fault(policy.entry, problem, fix, ("spec", *path), policy.jobs)


PROVIDES = (After("karmada-failover-double-run", too_eager),)
