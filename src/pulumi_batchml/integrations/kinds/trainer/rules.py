"""Rules about Trainer."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.engine import CRASHED
from pulumi_batchml.check.rules.finding import ERROR, Fault, fault
from pulumi_batchml.check.rules.objects import Unread, unread
from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import severity_of_absence
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.check.rules.training import LacksEfa
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER, MissingRuntimeError
from pulumi_batchml.integrations.kinds.trainer.release import MPI_REPOSITORY, TRAINER_RELEASE


@rule("trainer-runtime-exists", ERROR, unread, TRAINER_RELEASE)
def runtime_exists(subject: Unread, snapshot: Snapshot) -> Iterator[Fault]:
    """A TrainJob's pods, scheduler and group are all in its runtime.

    Fix: create the runtime, and give it to the check with the job.
    """
    if isinstance(subject.error, MissingRuntimeError):
        yield fault(
            subject.entry,
            f"uses {subject.error}, which is not in the input, so its pods are not known",
            "add the runtime to the input, or correct runtimeRef",
            ("spec", "runtimeRef"),
            severity=severity_of_absence(snapshot, Complete.REST, bool(snapshot.runtimes)),
        )


class _Trainer(OperatorFacts):
    grouping_fix = "give its runtime a podGroupPolicy"

    def due_minimum(self, gang: Gang) -> int:
        """A TrainJob has no minimum to set, other than that of its placeholders."""
        is_set = gang.has_role_minimums and any(r.placeholder is not None for r in gang.roles)
        return gang.replicas if is_set else 0


PROVIDES = (
    After(CRASHED, runtime_exists),
    _Trainer(TRAINER),
    LacksEfa(MPI_REPOSITORY),
    HoldsFor(TRAINER_RELEASE, "gang-no-depends-on", "gang-scheduler-name", "podgroup-name-clash"),
)
