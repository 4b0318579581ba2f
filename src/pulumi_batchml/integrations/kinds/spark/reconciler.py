"""A SparkApplication in the reconciler."""

from collections.abc import Iterator

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.objects import Manifest, dig, timestamp
from pulumi_batchml.integrations.kinds.spark.pods import needed_executors, pod_of


class SparkAgent(KindAgent):
    kinds = (("sparkoperator.k8s.io", "SparkApplication"),)
    # As after a change to its spec. Resuming from a suspension would count as an attempt.
    restart_phase = "INVALIDATING"
    failure_keys = ("applicationState", "terminationTime")

    def failed_status(self, job: Manifest, reason: str, message: str) -> Manifest:
        """From FAILING, its restartPolicy would send it round again."""
        state = {"state": "FAILED", "errorMessage": f"{reason}: {message}"}
        return {"applicationState": state, "terminationTime": timestamp()}

    def may_restart(self, job: Manifest) -> bool:
        state = dig(job, "status", "applicationState", "state")
        return state in ("SUBMITTED", "RUNNING", "UNKNOWN")

    def later_pods(self, job: Manifest) -> Iterator[tuple[Manifest, int]]:
        yield pod_of(job, "executor"), needed_executors(job)


PROVIDES = (SparkAgent(),)
