"""Rules about JobSet."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, fault
from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gangs
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.batch.rules import JobTemplates
from pulumi_batchml.integrations.kinds.jobset.keys import EXCLUSIVE, NAME_LABEL
from pulumi_batchml.integrations.kinds.jobset.products import JobSetProducts
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET
from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE


@rule("jobset-exclusive-placement", ERROR, gangs, JOBSET_RELEASE)
def exclusive_placement(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Under exclusive placement, JobSet refuses a Job's other pods until its first has a node. In
    a gang, that one gets no node until they exist.

    Fix: remove the annotation. A pool keeps a gang in one zone, and can have a placement group.
    """
    roles = [role for role in gang.roles if NAME_LABEL in role.operator_labels]
    if not (roles and gang.is_grouped):
        return
    holder = roles[0].entry or gang.entry
    owners: list[KeyPath] = [roles[0].path[:-6], *(role.path[:-2] for role in roles)]
    paths = [(*owner, "metadata", "annotations", EXCLUSIVE) for owner in owners]
    for path in [path for path in paths if known(holder.at(*path)) is not None][:1]:
        problem = (
            "asks for exclusive placement, so a Job gets its other pods only once its first has a "
            "node, and that one waits for them as its gang"
        )
        yield fault(holder, problem, f"remove the annotation {EXCLUSIVE}", path)


class _JobSet(OperatorFacts):
    pauses_at_zero = True
    has_job_policy = False  # The platform may run it only for Trainer.

    def due_minimum(self, gang: Gang) -> int:
        """With no group, its jobs may run in phases."""
        return gang.replicas if gang.is_grouped else 0


JOB_TEMPLATES = JobTemplates(JobSetProducts.kinds, mode="Indexed", restart_policy="OnFailure")

PROVIDES = (After("gang-no-depends-on", exclusive_placement), _JobSet(JOBSET), JOB_TEMPLATES)
