"""Rules that make a job's pods reach their scheduler as one group."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, Severity, error_if
from pulumi_batchml.check.rules.operator_facts import operator_facts
from pulumi_batchml.check.rules.rule import INTEGRATIONS, KUBERNETES, SCHEDULERS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import (
    gang_fault,
    gangs,
    gangs_and_runtimes,
    severity_of_absence,
    template_fault,
    when,
    worst_among,
)
from pulumi_batchml.core.jobs.family import DEFAULT_SCHEDULER
from pulumi_batchml.core.jobs.gang_flags import gang_flags
from pulumi_batchml.core.jobs.kinds import is_preparable
from pulumi_batchml.core.jobs.native_groups import NATIVE_GANGS, native_groups, reference_of
from pulumi_batchml.core.jobs.pod_groups import pod_group_of
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import suggest

SCHEDULER_NAME = "gang-scheduler-name"


@rule(
    SCHEDULER_NAME,
    ERROR,
    gangs_and_runtimes,
    *SCHEDULERS,
    INTEGRATIONS,
    unless=("operator-gang-scheduler",),
    decides_fit=True,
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
        if severity is UNDECIDED:
            fix += f", or give the check {gang.family}'s installation too"
        return template_fault(gang, role, f"{role.name} {problem}", fix, path, severity)

    yield from worst_among(gang.active_roles, judge)


@rule(
    "gang-has-group",
    WARNING,
    gangs,
    *SCHEDULERS,
    NATIVE_GANGS,
    unless=(SCHEDULER_NAME, "operator-gang-scheduler"),
)
def has_group(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Naming a gang scheduler makes no gang. Pods with no group start one by one, and the first
    hold their nodes while the rest wait. Undecided for a job alone whose operator may group them.

    Fix: give the pods a PodGroup, task groups or a minimum, as their scheduler takes it.
    """
    if not _lacks_group(gang) or (gang.family is None and (gang.runs_short or _stranger(gang))):
        return
    if gang.runs_short and _awaits_webhook(gang, snapshot):
        return  # It works either way, and gang-scheduler-name is undecided.
    flag = gang_flags().get(gang.operator or "") if gang.family is None else None
    if (
        flag
        and not native_groups(gang)
        and not snapshot.around.operator(flag.program, gang.namespace)
    ):
        yield gang_fault(
            gang,
            f"is no gang, unless {flag.program}, which is not in the input, is set up for a gang "
            "scheduler",
            f"run {flag.program} with --{flag.flag}, and give the check its Deployment too",
            severity=WARNING if snapshot.pools else UNDECIDED,
        )
        return
    fix, holder = _grouping(gang, snapshot)
    problem = f"is no gang: {gang.family or 'the default scheduler'} will place its pods one by one"
    yield gang_fault(gang, problem, fix, related=[holder])


@rule(
    "gang-grouping-known",
    WARNING,
    when(lambda snapshot: snapshot.pools, gangs),
    KUBERNETES,
    unless=(SCHEDULER_NAME, "gang-has-group"),
    decides_fit=True,
)
def grouping_known(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A scheduler that the check does not know may or may not wait for a whole gang. Ray and Spark
    without a gang scheduler may or may not work with some of their pods. Both are undecided, and
    the first is a warning where the input is complete.

    Fix: send the job to a gang scheduler, or check it by hand and waive the finding.
    """
    if gang.family is not None or not _lacks_group(gang):
        return
    if name := _stranger(gang):
        problem = f"goes to {name}, which is not known to start its pods together"
        fix = "send it to a gang scheduler, or check that one by hand and waive this finding"
        severity = WARNING if Complete.REST in snapshot.complete else UNDECIDED
        yield gang_fault(gang, problem, fix, severity=severity)
    elif gang.runs_short:
        problem = "is made a gang by nothing in the input, and may not work with only some pods"
        fix, holder = _grouping(gang, snapshot)
        yield gang_fault(gang, problem, fix, related=[holder], severity=UNDECIDED)


def _lacks_group(gang: Gang) -> bool:
    if gang.is_grouped or gang.queueing is not None:  # A job queue has rules of its own.
        return False
    if sum(role.minimum for role in gang.roles) < 2:
        return False
    for role in gang.roles if known(gang.family) is None else ():
        reference_of(role)  # One that is not known yet may name a group.
    return True


def _stranger(gang: Gang) -> str | None:
    """The scheduler of a job that has no family, unless that is Kubernetes' own."""
    names = (role.scheduler for role in gang.roles)
    return next((name for name in names if name not in (None, DEFAULT_SCHEDULER)), None)


def _grouping(gang: Gang, snapshot: Snapshot) -> tuple[str, Entry | None]:
    """How to make a gang of it, and the other object that this changes."""
    operator = operator_facts(gang.operator)
    for group in native_groups(gang):
        if group.entry and not group.gang.is_grouped:
            policy = f"{{gang: {{minCount: {group.gang.replicas}}}}}"
            return f"set the policy in {group.entry.reference} to {policy}", group.entry
    if native_groups(gang):
        outside = " and ".join(role.name for role in gang.roles if not reference_of(role))
        return f"name the group in {outside} too, and raise its minCount by their pods", None
    if gang.family and snapshot.queues and is_preparable(gang.entry.value):
        return "run it through batchml prepare", None
    if own := operator.grouping(gang, snapshot):
        return own
    if gang.family is None:
        fix = "send it to a gang scheduler"
        flag = gang_flags().get(gang.operator or "")
        if flag and (program := snapshot.around.operator(flag.program, gang.namespace)):
            entry = program.entry
            return f"{fix}, and set up {entry.reference} for that with --{flag.flag}", entry
        return fix, None
    facts = scheduler_facts(gang.family)
    fix = facts.grouping_fix_for(gang.operator) or operator.grouping_fix or facts.grouping_fix
    if late := [role.name for role in gang.active_roles if role.starts_later]:
        is_counted = fix == facts.grouping_fix and facts.severity_of_late_roles(gang)
        fix += f"; leave {' and '.join(late)} out of its minimum" if is_counted else ""
    return fix, None


@rule("gang-podgroup-exists", ERROR, gangs, INTEGRATIONS, NATIVE_GANGS, decides_fit=True)
def pod_group_exists(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Pods that name a missing PodGroup or Workload are never placed. A warning where it is only
    not in the input.

    Fix: create it in the pods' namespace.
    """
    for group in native_groups(gang):
        reference = group.reference
        if group.entry is None:
            yield _missing_group(gang, [reference.kind], reference.name, False, snapshot)
        elif group.policy is None:
            listed = group.entry.at("spec", "podGroups") or ()
            problem = (
                f"joins the pod group {reference.part}, which {group.entry.reference} does not "
                "have, so it will stay Pending"
            )
            fix = suggest(str(reference.part), [str(one.get("name")) for one in listed])
            yield gang_fault(gang, problem, fix, ("spec", "workloadRef"), role=group.gang.roles[0])
    if gang.operator_groups or not (gang.family and gang.group):
        return
    if pod_group_of(gang, snapshot.inventory) is None:
        is_installed = snapshot.setups[gang.family].entry is not None
        yield _missing_group(gang, gang.family.group_kinds, gang.group, is_installed, snapshot)


def _missing_group(
    gang: Gang, kinds: Sequence[Kind], name: str, is_installed: bool, snapshot: Snapshot
) -> Fault:
    kind, others = kinds[0][1], snapshot.inventory.of(*kinds)
    fix = f"create that {kind} in its namespace, and give it to the check"
    namesakes = [one for own in kinds for one in snapshot.inventory.by_name(own).get(name, ())]
    for other in namesakes[:1]:
        fix = f"move {other.reference} from the namespace {other.namespace} to {gang.namespace}"
    is_expected = bool(others or snapshot.pools or is_installed)
    return gang_fault(
        gang,
        f"joins {kind} {name}, which the input does not have in its namespace, and will not run "
        "without it",
        fix,
        related=namesakes[:1],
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


def _awaits_webhook(gang: Gang, snapshot: Snapshot) -> bool:
    """Whether its pods leave schedulerName to a webhook that may or may not be there."""
    is_unnamed = all(role.scheduler in (None, DEFAULT_SCHEDULER) for role in gang.roles)
    return is_unnamed and scheduler_facts(gang.family).may_take_over(snapshot)


def _misaddressed(gang: Gang, role: Role, snapshot: Snapshot) -> tuple[str, str, Severity] | None:
    """The problem, the name that is due, and how sure that is."""
    name, family, around = role.scheduler or DEFAULT_SCHEDULER, gang.family, snapshot.around
    installed = snapshot.setups[family].names() if family else []
    due = installed or ([family.pod_name] if family else [])
    if name in due:
        return None
    if (
        not installed
        and name == gang.scheduler
        and gang.operator_groups
        and not around.meant_by(name)
    ):
        if gang.operator:  # Its flag names the installation.
            return None
        problem = f"goes to {name}, so it is a gang only if {family} answers to that name"
        return problem, due[0], WARNING if name == DEFAULT_SCHEDULER else UNDECIDED
    if meant := around.meant_by(name):
        # A second installation is commonly named by adding a word.
        is_typo = name.count("-") == meant.count("-")
        return f"asks for the scheduler {name}, so none will place it", meant, error_if(is_typo)
    if family is None or is_unknown(family):
        return None
    if (facts := scheduler_facts(family)).takes_over(gang.namespace, snapshot):
        return None
    if _awaits_webhook(gang, snapshot):
        problem = f"goes to {family} only if its webhook, which is not in the input, sends it there"
        return problem, due[0], UNDECIDED
    problem = f"goes to {name} and not to {family}, so it is placed outside its gang"
    if name == DEFAULT_SCHEDULER:
        return problem, due[0], error_if(not facts.may_be_the_default)
    is_alone = any(other.scheduler != role.scheduler for other in gang.roles)
    if installed or is_alone or around.family_of(name):
        return problem, due[0], ERROR
    return f"goes to {name}, which may or may not be {family}", due[0], UNDECIDED
