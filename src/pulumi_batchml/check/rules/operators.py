"""Rules about job operators' flags, and whether they suit the jobs."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import controllers, gang_fault, gangs, gangs_of, when
from pulumi_batchml.core.jobs.family import Family, family_known_as, pairings_of
from pulumi_batchml.core.jobs.gang_flags import gang_flags, operator_family
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.errors import suggest
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import MPI_RELEASE, TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO

_OPERATORS = (TRAINING_RELEASE, MPI_RELEASE, RAY_RELEASE, SPARK_RELEASE)


def _is_complete(snapshot: Snapshot) -> bool:
    return Complete.REST in snapshot.complete


@rule("operator-flags-valid", ERROR, controllers(*gang_flags()), *_OPERATORS)
def flags_valid(operator: Controller, snapshot: Snapshot) -> Iterator[Fault]:
    """Kubeflow's operators take every name but volcano for scheduler-plugins, and exit without its
    CRD. KubeRay exits if it is given both of its flags, or a name that it does not know.

    Fix: leave Kubeflow's flag out for YuniKorn and KAI; give KubeRay only --batch-scheduler.
    """
    if flaw := _flaw(operator, snapshot):
        yield fault(operator.entry, *flaw, (*operator.path, "args"))
        return
    # Where there are jobs, operator-gang-scheduler judges it by them.
    is_unused = operator.program == TRAINING and not snapshot.once(gangs_of(TRAINING))
    family = snapshot.own_setup.family
    due = family if _flag_for(TRAINING, family) else None
    if is_unused and snapshot.queues and operator_family(operator) is not due:
        does = f"makes no PodGroups for {family}" if due else "makes PodGroups that nothing reads"
        problem = f"{does}, so the platform's queues would never see its jobs"
        fix = _wiring(TRAINING, family)
        yield fault(operator.entry, problem, fix, operator.path, severity=WARNING)


@rule("operator-gang-scheduler", ERROR, gangs_of(*gang_flags()), *_OPERATORS)
def gang_scheduler(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """An operator makes groups for one scheduler, chosen by a flag, and by default for none. It
    then ignores the job's queue and minimum in silence. --enable-batch-scheduler means Volcano.

    Fix: set the operator's flag to the scheduler that its jobs are written for.
    """
    family, program = gang.family, str(gang.operator)
    if family is None:
        return
    is_relied_on = gang.operator_groups or (
        program == RAY and any(r.scheduler != r.pod_spec.get("schedulerName") for r in gang.roles)
    )
    if (operator := snapshot.around.operator(program, gang.namespace)) is None:
        if (other := snapshot.around.operator(program)) and Complete.REST not in snapshot.complete:
            problem = "does not watch the namespaces of some of its jobs, which then get no pods"
            fix = "add them to those that it watches, unless another installation serves them"
            yield fault(other.entry, problem, fix, (*other.path, "args"), [gang.entry], WARNING)
            return
        # On our own platform, an operator that we did not install is declared to be set up.
        if is_relied_on and not (program != MPI and snapshot.admission.is_guarded(gang.namespace)):
            yield from _unseen_operator(gang, program, family, snapshot)
        return
    if _flaw(operator, snapshot):
        return
    wired = operator_family(operator)
    if program == SPARK:
        wired = family if operator.is_on("enable-batch-scheduler") else None
    if wired is not family and (wired or is_relied_on):
        does = f"makes groups for {wired}" if wired else "makes no groups"
        yield fault(
            operator.entry,
            f"{does}, but has jobs that are written for {family}, so they will not run as gangs",
            _wiring(program, family),
            (*operator.path, "args"),
            [gang.entry],
            error_if(is_relied_on or program != TRAINING),
        )
    elif wired and program != SPARK and (present := _installed_instead(wired, snapshot)):
        problem = f"makes groups for {wired}, but the gang scheduler in the input is {present}"
        path = (*operator.path, "args")
        yield fault(operator.entry, problem, _wiring(program, present), path, [gang.entry], WARNING)


@rule("gang-has-controllers", ERROR, when(_is_complete, gangs), KUBERNETES)
def has_controllers(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A job needs its operator, watching its namespace, and its scheduler. Checked only where the
    input is declared complete.

    Fix: install what is missing.
    """
    if gang.operator and snapshot.around.operator(gang.operator, gang.namespace) is None:
        problem = f"needs {gang.operator}, and none watches its namespace, so it will get no pods"
        yield gang_fault(gang, problem, "install it, or add the namespace to those it watches")
    elif gang.family and snapshot.setups[gang.family].entry is None:
        problem = f"needs {gang.family}, which is not installed, so it will stay Pending"
        yield gang_fault(gang, problem, "install it, or use the cluster's own gang scheduler")


def _flaw(operator: Controller, snapshot: Snapshot) -> tuple[str, str] | None:
    flag = gang_flags()[operator.program].flag
    name = operator.flag(flag)
    if not name:
        return None
    if operator.program == RAY:
        if operator.is_on("enable-batch-scheduler"):
            problem = f"has both --enable-batch-scheduler and --{flag}, so it exits at once"
            return problem, "keep only the second; in the chart, batchScheduler.name"
        names = [its.known_as for _, its in pairings_of(RAY) if its.known_as]
        if name not in (*names, "default"):
            return f"does not know the scheduler {name}, so it exits", suggest(name, names)
    elif operator.program in (TRAINING, MPI):
        problem = f"takes --{flag}={name} for scheduler-plugins, whose PodGroups nothing reads"
        if name and not family_known_as(name, operator.program):
            return problem, "remove the flag, and mark the jobs' pod templates instead"
        if snapshot.around.meant_by(name) == "volcano" and name.lower() != "volcano":
            return problem, "did you mean volcano?"
    return None


def _installed_instead(family: Family, snapshot: Snapshot) -> Family | None:
    own = snapshot.setups[family]
    if own.entry or own.queues or _is_complete(snapshot):
        return None
    return next((setup.family for setup in snapshot.setups if setup.entry), None)


def _flag_for(program: str, family: Family) -> str | None:
    if program == SPARK:
        return "--enable-batch-scheduler=true"
    if program == RAY:
        return f"--batch-scheduler={family.pairing(RAY).known_as}"
    is_supported = family in (VOLCANO, COSCHEDULING)
    return f"--{gang_flags()[program].flag}={family.pod_name}" if is_supported else None


def _wiring(program: str, family: Family) -> str:
    flag = _flag_for(program, family)
    return (
        f"run it with {flag}, and no other such flag"
        if flag
        else f"remove --{gang_flags()[program].flag}"
    )


def _unseen_operator(gang: Gang, program: str, family: Family, snapshot: Snapshot) -> list[Fault]:
    """One finding for all the jobs of an operator and a scheduler, on the first of them."""
    first = snapshot.once(_first_reported).setdefault((program, family), gang)
    if first is not gang or Complete.REST in snapshot.complete:
        return []
    problem = f"is a gang only if {program}, which is not in the input, is set up for {family}"
    fix = f"give the check its Deployment too; it needs {_flag_for(program, family)}"
    return [gang_fault(gang, problem, fix, severity=UNDECIDED)]


def _first_reported(_: Snapshot) -> dict[tuple[str, Family], Gang]:
    return {}
