"""A SparkApplication in the reconciler."""

from collections.abc import Iterator

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.integrations.kinds.spark.pods import needed_executors, pod_of


class SparkAgent(KindAgent):
    kinds = (("sparkoperator.k8s.io", "SparkApplication"),)
    # As after a change to its spec. Resuming from a suspension would count as an attempt.
    restart_phase = "INVALIDATING"

    def may_restart(self, job: Manifest) -> bool:
        state = dig(job, "status", "applicationState", "state")
        return state in ("SUBMITTED", "RUNNING", "UNKNOWN")

    def later_pods(self, job: Manifest) -> Iterator[tuple[Manifest, int]]:
        yield pod_of(job, "executor"), needed_executors(job)


PROVIDES = (SparkAgent(),)
