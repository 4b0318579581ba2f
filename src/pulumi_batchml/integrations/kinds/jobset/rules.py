"""What the general rules ask about JobSet."""

from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET


class _JobSet(OperatorFacts):
    pauses_at_zero = True
    has_job_policy = False  # The platform runs it only for Trainer.

    def due_minimum(self, gang: Gang) -> int:
        """With no group, its jobs may run in phases."""
        return gang.replicas if gang.is_grouped else 0


PROVIDES = (_JobSet(JOBSET),)
