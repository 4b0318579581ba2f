"""A Job in the reconciler: one that stands alone, or through which another kind makes its pods."""

from pulumi_batchml.agent.reconciler.kind import KindAgent, with_condition
from pulumi_batchml.core.kube.objects import Manifest, dig

_DECIDED = ("FailureTarget", "SuccessCriteriaMet")


class JobAgent(KindAgent):
    kinds = (("batch", "Job"),)
    # Its controller removes this too, from the pods of a Job that is suspended.
    pod_finalizer = "batch.kubernetes.io/job-tracking"
    failure_keys = ("conditions",)

    def failed_status(self, job: Manifest, reason: str, message: str) -> Manifest:
        """Its controller then stops the pods, and adds Failed."""
        return {"conditions": with_condition(job, "FailureTarget", reason, message)}

    def is_winding_up(self, job: Manifest) -> bool:
        conditions = dig(job, "status", "conditions") or ()
        return any(one["type"] in _DECIDED and one["status"] == "True" for one in conditions)


PROVIDES = (JobAgent(),)
