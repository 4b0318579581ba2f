"""Rules about job operators' flags, and whether they suit the jobs."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.controllers import programs
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.operator_facts import flag_facts
from pulumi_batchml.check.rules.rule import INTEGRATIONS, KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import controllers, gang_fault, gangs, gangs_of, when
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.jobs.gang_flags import gang_flags, operator_family
from pulumi_batchml.core.model.controller import ONE_NAMESPACE, Controller
from pulumi_batchml.core.model.gang import Gang


def _is_complete(snapshot: Snapshot) -> bool:
    return Complete.REST in snapshot.complete


@rule(
    "operator-flags-valid", ERROR, controllers(*gang_flags()), INTEGRATIONS, is_self_contained=True
)
def flags_valid(operator: Controller, snapshot: Snapshot) -> Iterator[Fault]:
    """Kubeflow's operators take every name but volcano for scheduler-plugins, and exit without its
    CRD. KubeRay exits if it is given both of its flags, or a name that it does not know.

    Fix: leave Kubeflow's flag out for YuniKorn and KAI; give KubeRay only --batch-scheduler.
    """
    if flaw := _flaw(operator, snapshot):
        yield fault(operator.entry, *flaw, (*operator.path, "args"))
        return
    # Where there are jobs, operator-gang-scheduler judges it by them.
    program, facts = operator.program, flag_facts(operator.program)
    is_unused = facts.checked_without_jobs and not snapshot.once(gangs_of(program))
    family = snapshot.own_setup.family
    due = family if facts.setting_for(family) else None
    if is_unused and snapshot.queues and operator_family(operator) is not due:
        does = f"makes no PodGroups for {family}" if due else "makes PodGroups that nothing reads"
        problem = f"{does}, so the platform's queues would never see its jobs"
        fix = _wiring(program, family)
        yield fault(operator.entry, problem, fix, operator.path, severity=WARNING)


@rule(
    "operator-watches-namespace",
    WARNING,
    when(lambda snapshot: snapshot.controllers and not _is_complete(snapshot), gangs),
    INTEGRATIONS,
    decides_fit=True,
)
def watches_namespace(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A job outside the namespaces that its operator watches gets no status, no event and no pod.
    The Spark operator's chart watches only `default` unless it is told otherwise. A warning, since
    another installation may serve the job; in a complete input, gang-has-controllers is the error.

    Fix: add the namespace to those that the operator watches.
    """
    around, program = snapshot.around, gang.operator
    if around.operator(program, gang.namespace) or not (operator := around.operator(program)):
        return
    flag, names = operator.scope
    if flag == ONE_NAMESPACE:
        fix = f"run it with --{flag}= so that it watches all namespaces"
    else:
        fix = f"run it with --{flag}={','.join([*names, str(gang.namespace)])}"
    problem = (
        f"does not watch namespace {gang.namespace}, so its jobs there get no pods unless another "
        "installation serves them"
    )
    yield fault(operator.entry, problem, fix, (*operator.path, "args"), [gang.entry])


@rule("operator-gang-scheduler", ERROR, gangs_of(*gang_flags()), INTEGRATIONS, decides_fit=True)
def gang_scheduler(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """An operator makes groups for one scheduler, chosen by a flag, and by default for none. It
    then ignores the job's queue and minimum in silence. --enable-batch-scheduler means Volcano.

    Fix: set the operator's flag to the scheduler that its jobs are written for.
    """
    family, program = gang.family, str(gang.operator)
    if family is None:
        return
    facts = flag_facts(program)
    is_relied_on = facts.is_relied_on(gang)
    if (operator := snapshot.around.operator(program, gang.namespace)) is None:
        if snapshot.around.operator(program):  # It watches other namespaces.
            return
        # On our own platform, an operator that we did not install is declared to be set up.
        if is_relied_on and not (
            facts.is_platform_operator and snapshot.admission.is_guarded(gang.namespace)
        ):
            yield from _unseen_operator(gang, program, family, snapshot)
        return
    if _flaw(operator, snapshot):
        return
    wired = facts.wired_to(operator, family)
    if wired is not family and (wired or is_relied_on):
        does = f"makes groups for {wired}" if wired else "makes no groups"
        yield fault(
            operator.entry,
            f"{does}, but has jobs that are written for {family}, so they will not run as gangs",
            _wiring(program, family),
            (*operator.path, "args"),
            [gang.entry],
            error_if(is_relied_on or not facts.spares_marked_jobs),
        )
    elif wired and facts.serves_one_scheduler and (present := _installed_instead(wired, snapshot)):
        problem = f"makes groups for {wired}, but the gang scheduler in the input is {present}"
        path = (*operator.path, "args")
        yield fault(operator.entry, problem, _wiring(program, present), path, [gang.entry], WARNING)


@rule("gang-has-controllers", ERROR, when(_is_complete, gangs), KUBERNETES, decides_fit=True)
def has_controllers(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A job needs its operator, watching its namespace, and its scheduler. Checked only where the
    input is declared complete.

    Fix: install what is missing.
    """
    # A program that cannot be recognised would seem to be missing even where it runs.
    if gang.operator in programs() and not snapshot.around.operator(gang.operator, gang.namespace):
        problem = f"needs {gang.operator}, and none watches its namespace, so it will get no pods"
        fix = "install it"
        if other := snapshot.around.operator(gang.operator):
            fix = f"add the namespace to those that {other.entry.reference} watches"
        yield gang_fault(gang, problem, fix, related=[other.entry if other else None])
    elif (
        gang.family
        and (setup := snapshot.setups[gang.family]).program in programs()
        and setup.entry is None
    ):
        problem = f"needs {gang.family}, which is not installed, so it will stay Pending"
        yield gang_fault(gang, problem, "install it, or use the cluster's own gang scheduler")


def _flaw(operator: Controller, snapshot: Snapshot) -> tuple[str, str] | None:
    facts = flag_facts(operator.program)
    name = operator.flag(facts.flag)
    return facts.flaw(name, operator, snapshot) if name else None


def _installed_instead(family: Family, snapshot: Snapshot) -> Family | None:
    own = snapshot.setups[family]
    if own.entry or own.queues or _is_complete(snapshot):
        return None
    return next((setup.family for setup in snapshot.setups if setup.entry), None)


def _wiring(program: str, family: Family) -> str:
    flag = flag_facts(program).setting_for(family)
    return (
        f"run it with {flag}, and no other such flag"
        if flag
        else f"remove --{gang_flags()[program].flag}"
    )


def _unseen_operator(gang: Gang, program: str, family: Family, snapshot: Snapshot) -> list[Fault]:
    """One finding for all the jobs of an operator and a scheduler, on the first of them."""
    first = snapshot.once(_first_reported).setdefault((program, family), gang)
    if Complete.REST in snapshot.complete:
        return []
    problem = f"is a gang only if {program}, which is not in the input, is set up for {family}"
    fix = f"give the check its Deployment too; it needs {flag_facts(program).setting_for(family)}"
    return [fault(first.entry, problem, fix, (), [gang.entry], UNDECIDED)]


def _first_reported(_: Snapshot) -> dict[tuple[str, Family], Gang]:
    return {}
