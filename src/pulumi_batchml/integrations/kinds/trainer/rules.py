"""Rules about Trainer."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.engine import CRASHED
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, fault
from pulumi_batchml.check.rules.objects import Unread, unread
from pulumi_batchml.check.rules.operator_facts import OperatorFacts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gangs_of, severity_of_absence, template_fault
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.check.rules.training import LacksEfa
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.jobset.rules import JOB_TEMPLATES
from pulumi_batchml.integrations.kinds.trainer.read import (
    RUNTIME_KINDS,
    STEP,
    TRAINER,
    MissingRuntimeError,
    is_trainer,
)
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


@rule("trainer-finds-node", ERROR, gangs_of(TRAINER), TRAINER_RELEASE)
def finds_node(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A TrainJob's `trainer` reaches only the container `node` of the job that is labelled as the
    trainer. Trainer refuses a runtime whose trainer has no such container. A warning where no job
    has the label, since the settings are then only ignored.

    Fix: label the runtime's job, and name its container node.
    """
    runtime = gang.roles[0].entry or gang.entry
    role = next((role for role in gang.roles if is_trainer(role, runtime)), None)
    if role is None:
        if gang.entry.at("spec", "trainer"):
            problem = "labels none of its jobs as the trainer, so a TrainJob's trainer is ignored"
            last = gang.roles[-1]
            fix = f"set the label {STEP}: trainer in the template.metadata of {last.name}"
            yield template_fault(gang, last, problem, fix, last.path[:-2], WARNING)
    elif all(one.get("name") != "node" for one in role.pod_spec["containers"]):
        problem = f"has no container named node in its trainer {role.name}, so Trainer refuses it"
        fix = "rename the container that trains to node"
        yield template_fault(gang, role, problem, fix, (*role.path, "spec", "containers"))


class _Trainer(OperatorFacts):
    grouping_fix = "give its runtime a podGroupPolicy"

    def due_minimum(self, gang: Gang) -> int:
        """A TrainJob has no minimum to set, other than that of its placeholders."""
        is_set = gang.has_role_minimums and any(r.placeholder is not None for r in gang.roles)
        return gang.replicas if is_set else 0


PROVIDES = (
    After(CRASHED, runtime_exists),
    After("torchrun-settings-agree", finds_node),
    _Trainer(TRAINER),
    replace(JOB_TEMPLATES, kinds=RUNTIME_KINDS, sets_counts=True),
    LacksEfa(MPI_REPOSITORY),
    HoldsFor(TRAINER_RELEASE, "gang-no-depends-on", "gang-scheduler-name", "podgroup-name-clash"),
)
