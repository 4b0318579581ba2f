"""A JobSet in the reconciler. A TrainJob takes its failure from it, and drops any other."""

from pulumi_batchml.agent.reconciler.kind import KindAgent, with_condition
from pulumi_batchml.core.kube.objects import Manifest


class JobSetAgent(KindAgent):
    kinds = (("jobset.x-k8s.io", "JobSet"),)
    failure_keys = ("conditions", "terminalState")

    def failed_status(self, job: Manifest, reason: str, message: str) -> Manifest:
        conditions = with_condition(job, "Failed", reason, message)
        return {"conditions": conditions, "terminalState": "Failed"}


PROVIDES = (JobSetAgent(),)
