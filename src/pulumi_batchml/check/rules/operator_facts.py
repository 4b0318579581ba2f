"""What the general rules ask about an operator. A kind's `rules` part may provide the answers."""

import functools

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.jobs.gang_flags import gang_flags, operator_family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations import registry

_OF_KUBERNETES = ("job-name", "controller-uid", "pod-template-hash", "controller-revision-hash")


class OperatorFacts:
    """How it turns a job into a gang."""

    derives_minimum = False
    """Whether it works out the gang's minimum, which then cannot exceed the pods."""
    pauses_at_zero = False
    """Whether a job with no pods is only scaled down, and no mistake."""
    names_pods_after_job = False
    """Whether jobs of two kinds and one name would get the same pods."""
    scales_in_the_job = True
    """Whether a gang grows by a change to the job's own spec."""
    has_job_policy = True
    """Whether a platform that runs it has the guard's policies for jobs."""
    has_run_names = False
    """Whether the values of the labels that it adds may differ from run to run."""
    scheduler_field: KeyPath | None = None
    """The job's field that overrides its pods' schedulerName."""
    grouping_fix: str | None = None
    """How a job asks it for a group."""

    def __init__(self, program: str | None) -> None:
        self.program = program

    def grouping(self, gang: Gang, snapshot: Snapshot) -> tuple[str, Entry | None] | None:
        """How to make a gang of the job where a setting of its own does that, and what holds it."""
        return None

    def may_label(self, key: str, job: Entry) -> bool:
        """Whether pods may get such a label beside those of their role."""
        return key in _OF_KUBERNETES or ("/" in key and not key.startswith("app.kubernetes.io/"))

    def due_minimum(self, gang: Gang) -> int:
        """How many of the gang's pods a user could, and should, have start together."""
        return gang.replicas

    def late_role_fix(self, role: Role) -> tuple[str, KeyPath]:
        """How to have the role's pods made with the others, and where."""
        return f"remove dependsOn from {role.name}", role.path[:-1]


class FlagFacts:
    """What its `GangFlag` does."""

    serves_one_scheduler = True
    """Otherwise the flag only turns groups on, and each job names its scheduler."""
    is_platform_operator = True
    """Whether a platform of ours that runs its jobs without installing it declares it set up."""
    checked_without_jobs = False
    """Whether its flag must suit our platform's scheduler before there is any job."""
    spares_marked_jobs = False
    """Whether a job that does not rely on it may still run as a gang under the wrong flag."""

    def __init__(self, program: str) -> None:
        self.program = program

    @property
    def flag(self) -> str:
        return gang_flags()[self.program].flag

    def flaw(self, name: str, operator: Controller, snapshot: Snapshot) -> tuple[str, str] | None:
        """What is wrong with giving the flag that name, and the fix."""
        return None

    def setting_for(self, family: Family) -> str | None:
        """The flag with its value. None: that scheduler needs the flag left out."""
        name = family.pairing(self.program).known_as
        return name and f"--{self.flag}={name}"

    def wired_to(self, operator: Controller, asked: Family) -> Family | None:
        """The scheduler for which it makes the group of a job that is written for `asked`."""
        return operator_family(operator)

    def is_relied_on(self, gang: Gang) -> bool:
        """Whether the job is a gang only if the flag is right."""
        return gang.operator_groups


@functools.cache
def operator_facts(program: str | None) -> OperatorFacts:
    """`program` is None for Kubernetes' own controllers, and for a scheduler's."""
    provided = registry.provided("rules", OperatorFacts)
    return next((one for one in provided if one.program == program), OperatorFacts(program))


@functools.cache
def flag_facts(program: str) -> FlagFacts:
    provided = registry.provided("rules", FlagFacts)
    return next((one for one in provided if one.program == program), FlagFacts(program))
