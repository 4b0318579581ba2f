"""Rules that make a job's pods reach their scheduler as one group."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, Severity, error_if
from pulumi_batchml.check.rules.operator_facts import operator_facts
from pulumi_batchml.check.rules.rule import INTEGRATIONS, SCHEDULERS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import (
    gang_fault,
    gangs,
    gangs_and_runtimes,
    severity_of_absence,
    template_fault,
    worst_among,
)
from pulumi_batchml.core.jobs.family import DEFAULT_SCHEDULER
from pulumi_batchml.core.jobs.gang_flags import gang_flags
from pulumi_batchml.core.jobs.kinds import is_preparable
from pulumi_batchml.core.jobs.membership import QueueLabel
from pulumi_batchml.core.jobs.pod_groups import pod_group_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations import registry

SCHEDULER_NAME = "gang-scheduler-name"


@rule(
    SCHEDULER_NAME,
    ERROR,
    gangs_and_runtimes,
    *SCHEDULERS,
    INTEGRATIONS,
    unless=("operator-gang-scheduler",),
)
def scheduler_name(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """schedulerName is free text. A pod that names no running scheduler waits with no event, and
    one that names another than its group's is placed alone. Trainer never sets it.

    Fix: give every role the schedulerName of its gang scheduler.
    """

    def judge(role: Role) -> Fault | None:
        is_submitter = role.starts_later is True and role.is_replaceable
        if is_submitter or not (found := _misaddressed(gang, role, snapshot)):
            return None
        problem, expected, severity = found
        fix = f"set schedulerName to {expected} in every role"
        path = (*role.path, "spec", "schedulerName")
        if (field := operator_facts(gang.operator).scheduler_field) and gang.entry.at(*field):
            fix, path = f"set {'.'.join(map(str, field))} to {expected}", field
        return template_fault(gang, role, f"{role.name} {problem}", fix, path, severity)

    yield from worst_among(gang.active_roles, judge)


@rule(
    "gang-has-group",
    WARNING,
    gangs,
    *SCHEDULERS,
    unless=(SCHEDULER_NAME, "operator-gang-scheduler"),
)
def has_group(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Naming a gang scheduler makes no gang. Pods with no group start one by one, and the first
    hold their nodes while the rest wait.

    Fix: give the pods a PodGroup, task groups or a minimum, as their scheduler takes it.
    """
    if gang.is_grouped or any(
        key in gang.entry.labels for key in registry.provided("read", QueueLabel)
    ):
        return
    if gang.runs_short and gang.family is None:
        return
    if sum(role.minimum for role in gang.roles) < 2:
        return
    if known(gang.family) is None:
        fix = "send it to a gang scheduler"
        is_wired = gang.operator in gang_flags()
        if is_wired and snapshot.around.operator(gang.operator, gang.namespace) is None:
            return  # Its operator may be set up for one.
        if any(role.scheduler not in (None, DEFAULT_SCHEDULER) for role in gang.roles):
            return
    elif snapshot.queues and is_preparable(gang.entry.value):
        fix = "run it through batchml prepare"
    else:
        facts = scheduler_facts(gang.family)
        own = facts.grouping_fix_for(gang.operator) or operator_facts(gang.operator).grouping_fix
        fix = own or facts.grouping_fix
    scheduler = gang.family or "the default scheduler"
    yield gang_fault(gang, f"is no gang: {scheduler} will place its pods one by one", fix)


@rule("gang-podgroup-exists", ERROR, gangs, INTEGRATIONS)
def pod_group_exists(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Pods that name a missing PodGroup are never placed. A warning where it is only not in the
    input.

    Fix: create the PodGroup in the pods' namespace.
    """
    if gang.operator_groups or not (gang.family and gang.group):
        return
    if pod_group_of(gang, snapshot.inventory) is None:
        others = snapshot.inventory.of(*gang.family.group_kinds)
        is_expected = bool(others or snapshot.pools or snapshot.setups[gang.family].entry)
        yield gang_fault(
            gang,
            f"joins PodGroup {gang.group}, which the input does not have in its namespace, and "
            "will not run without it",
            "create that PodGroup in its namespace, and give it to the check",
            severity=severity_of_absence(snapshot, Complete.REST, is_expected),
        )


@rule("podgroup-name-clash", ERROR, gangs, INTEGRATIONS)
def name_clash(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Operators name the PodGroup and the pods after the job, whatever its kind. Two jobs of one
    name keep rewriting one group, and the second lacks pods.

    Fix: rename one.
    """
    if (key := _claimed_name(gang)) is None:
        return
    if (first := snapshot.once(_first_claims)[key]).kind != gang.entry.kind:
        problem = (
            f"has the name of {first.reference}, so both would use one PodGroup and the same pod "
            "names"
        )
        yield gang_fault(gang, problem, "rename one", ("metadata", "name"), [first])


def _claimed_name(gang: Gang) -> tuple[str | None, str] | None:
    if gang.entry.at("metadata", "name") is None:
        return None
    is_named_after_job = operator_facts(gang.operator).names_pods_after_job or (
        gang.operator_groups and attempt(lambda: gang.group == gang.name) is True
    )
    return (gang.namespace, gang.name) if is_named_after_job else None


def _first_claims(snapshot: Snapshot) -> dict[tuple[str | None, str] | None, Entry]:
    return {_claimed_name(gang): gang.entry for gang in reversed(snapshot.gangs)}


def _misaddressed(gang: Gang, role: Role, snapshot: Snapshot) -> tuple[str, str, Severity] | None:
    """The problem, the name that is due, and how sure that is."""
    name, family, around = role.scheduler or DEFAULT_SCHEDULER, gang.family, snapshot.around
    installed = snapshot.setups[family].names() if family else []
    due = installed or ([family.pod_name] if family else [])
    if name in due or (
        not installed
        and name == gang.scheduler
        and gang.operator_groups
        and not around.meant_by(name)
    ):
        return None
    if meant := around.meant_by(name):
        # A second installation is commonly named by adding a word.
        is_typo = name.count("-") == meant.count("-")
        return f"asks for the scheduler {name}, so none will place it", meant, error_if(is_typo)
    if family is None or is_unknown(family):
        return None
    if (facts := scheduler_facts(family)).takes_over(gang.namespace, snapshot):
        return None
    problem = f"goes to {name} and not to {family}, so it is placed outside its gang"
    if name == DEFAULT_SCHEDULER:
        return problem, due[0], error_if(not facts.may_be_the_default)
    is_alone = any(other.scheduler != role.scheduler for other in gang.roles)
    if installed or is_alone or around.family_of(name):
        return problem, due[0], ERROR
    return f"goes to {name}, which may or may not be {family}", due[0], UNDECIDED
