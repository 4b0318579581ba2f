"""Rules about how a gang waits, and fails, under YuniKorn."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.fit import FITS_NODE
from pulumi_batchml.check.rules.quotas import FITS_QUEUE, QUEUE_EXISTS, slots_key
from pulumi_batchml.check.rules.rule import KARPENTER, OURS, rule
from pulumi_batchml.check.rules.subjects import fits_on, gang_fault, gangs_on, missing_cure
from pulumi_batchml.core.kube.resources import passed, times
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.schedulers.yunikorn.config import YuniKornQueue
from pulumi_batchml.integrations.schedulers.yunikorn.detect import FORGET_TASK_GROUPS
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_PARAMETERS
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.rules.exceptions import (
    DRIVER_SECONDS,
    RECREATE_PODS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.setup import CONFIG_PATH, YuniKornSetup
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    leading_roles,
    reserved,
    task_groups_of,
)

_GANGS = gangs_on(YUNIKORN)
_PARAMETERS = ("metadata", "annotations", YUNIKORN_PARAMETERS)
_STYLE, TIMEOUT = "gangSchedulingStyle", "placeholderTimeoutInSeconds"
_BACKOFF = "application.unschedasks.backoff"
_DEFAULT_TIMEOUT = 900
# Karpenter gives a node 15 minutes to join.
_LAUNCH_SECONDS = 900
DAY = 86_400
WEEK = 7 * DAY


@rule("yk-gang-fifo", ERROR, _GANGS, "YuniKorn 1.6 to 1.9.0")
def fifo(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A queue that sorts fair, itself or through its parent, rejects every gang.

    Fix: set its application.sort.policy to fifo.
    """
    queue = _queue(gang, snapshot)
    if queue and queue.entry and queue.properties.get("application.sort.policy") == "fair":
        problem = f"sorts {queue.name} fair, so its gangs are rejected and their pods fail"
        fix = "set that queue's property application.sort.policy to fifo"
        yield fault(queue.entry, problem, fix, CONFIG_PATH, [gang.entry])


@rule("yk-gang-concurrency", WARNING, _GANGS, YUNIKORN, unless=(QUEUE_EXISTS, FITS_QUEUE))
def concurrency(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A queue's room is tested pod by pod, so gangs that come together can each get half, and hold
    it until their timeout.

    Fix: use a leaf for each size of gang, whose maxapplications times that size fits its max.
    """
    if (queue := _queue(gang, snapshot)) is None or queue.entry is None or queue.pool:
        return
    if not (most := queue.max_applications):
        problem = f"sets no maxapplications on {queue.name}"
    elif any(
        passed(times(reserved(gang), most), q.ceiling)
        for q in snapshot.setups.of(YuniKornSetup).lineage(queue)
    ):
        problem = f"lets {most} gangs into {queue.name}, more than its max holds"
    else:
        return
    fix = "set maxapplications so that this many of its largest gang fit its max"
    yield fault(
        queue.entry,
        f"{problem}, so half gangs can block each other",
        fix,
        CONFIG_PATH,
        [gang.entry],
    )


@rule("yk-gang-fits-slot", ERROR, fits_on(YUNIKORN), OURS, unless=(FITS_NODE, FITS_QUEUE))
def fits_slot(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A platform of release 0.1.0 divides a quota into slots, and a job that grows past its slot
    leaves the next gang half of its own. A warning in a queue of one slot, where the pods beyond it
    can buy idle nodes. The nodes beside the slots take no gangs at all.

    Fix: update the platform, whose gate needs no slots, or cap the job at its slot.
    """
    gang, queue = fit.gang, snapshot.setups.of(YuniKornSetup).queue_of(fit.gang)
    if not (queue and queue.pool and queue.is_leaf) or queue.is_gated:
        return
    if not queue.max_applications and (gang.replicas > 1 or gang.can_grow):
        problem = f"has several pods, and queue {queue.name} is for jobs of one"
        fix = f"put a slot for it into {slots_key(queue)}"
    elif fit.nodes is not None and not fit.stays_within(queue.nodes):
        nodes = queue.nodes.get(queue.pool)
        problem = f"may have pods for more than the {nodes} nodes of a slot of {queue.name}"
        fix = f"give it fewer pods at most, or a larger slot in {slots_key(queue)}"
    else:
        return
    severity = error_if(queue.max_applications != 1)
    yield gang_fault(gang, problem, fix, related=[queue.entry], severity=severity)


@rule("yk-no-ask-backoff", WARNING, _GANGS, "YuniKorn 1.8 to 1.9.0", KARPENTER)
def ask_backoff(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """YuniKorn stops trying a gang's pods after that many fail, so Karpenter sees them in waves.

    Fix: remove application.unschedasks.backoff.
    """
    if (queue := _queue(gang, snapshot)) is None or queue.entry is None:
        return
    tried = _number(queue.properties.get(_BACKOFF))
    if 0 < tried < sum(group.members for group in task_groups_of(gang)):
        problem = (
            f"tries only {tried} pods at a time in {queue.name}, so larger gangs get nodes in waves"
        )
        yield fault(queue.entry, problem, f"remove {_BACKOFF}", CONFIG_PATH, [gang.entry])


@rule("yk-gang-hard", WARNING, _GANGS, YUNIKORN, unless=("yk-gang-every-template",))
def hard(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The style is Soft unless it is exactly Hard: at its timeout the gang then starts in part.

    Fix: set gangSchedulingStyle=Hard, for a job that needs all its ranks.
    """
    if not task_groups_of(gang) or (style := _parameters(gang).get(_STYLE)) == "Hard":
        return
    if not gang.is_elastic or style not in (None, "Soft"):
        written = f"has the style {style}, which counts as" if style not in (None, "Soft") else "is"
        problem = f"{written} Soft, so at its timeout some ranks start without the others"
        words = f"{_STYLE}=Hard"
        if _hangs_if_failed(gang, snapshot) and timeout_of(gang) < DAY:
            words += f" {TIMEOUT}={WEEK}"
        fix = f"put {words} into {YUNIKORN_PARAMETERS}, set apart by a space"
        yield gang_fault(gang, problem, fix, _PARAMETERS, role=gang.roles[0])


@rule("yk-timeout-covers-launch", WARNING, _GANGS, YUNIKORN, KARPENTER)
def timeout_covers_launch(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The timeout runs from the first placeholder's node, so with one warm node it must outlast the
    slowest launch.

    Fix: set placeholderTimeoutInSeconds=1800.
    """
    needed = _LAUNCH_SECONDS
    if snapshot.pools:
        needed += DRIVER_SECONDS.get(gang.operator, 0)
    if task_groups_of(gang) and (timeout := timeout_of(gang)) < needed:
        problem = f"gives up {timeout} s after its first node, and a launch may take {needed} s"
        is_final = _parameters(gang).get(_STYLE) == "Hard" and _hangs_if_failed(gang, snapshot)
        fix = f"put {TIMEOUT}={WEEK if is_final else 1800} into {YUNIKORN_PARAMETERS}"
        yield gang_fault(gang, problem, fix, _PARAMETERS, role=gang.roles[0])


@rule(
    "yk-hard-recreated-pods",
    WARNING,
    _GANGS,
    YUNIKORN,
    *RECREATE_PODS,
    unless=("yk-timeout-covers-launch",),
)
def recreated_pods(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """When Hard fails a gang's pods, KubeRay makes them again at once, as does the training
    operator under restartPolicy OnFailure. Those hang for good, whatever the capacity, unless
    our gate lets them in as a new application.

    Fix: give it a timeout of days.
    """
    if not (task_groups_of(gang) and _hangs_if_failed(gang, snapshot)):
        return
    if _parameters(gang).get(_STYLE) == "Hard" and (timeout := timeout_of(gang)) < DAY:
        problem = f"hangs for good if it is not whole within {timeout} s of its first node"
        fix = f"set {TIMEOUT} to days, such as {WEEK}"
        yield gang_fault(gang, problem, fix, _PARAMETERS, role=gang.roles[0])


@rule("yk-restart-guard", WARNING, _GANGS, YUNIKORN)
def restart_guard(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A restarted scheduler reserves again for gangs that are running. That buys a second set of
    nodes, and under Hard fails each job that is older than its timeout.

    Fix: remove task-groups from bound pods, with a policy on updates of pods/status.
    """
    if task_groups_of(gang) and not snapshot.admission.applies(FORGET_TASK_GROUPS, gang.namespace):
        yield missing_cure(
            snapshot.setups.of(YuniKornSetup),
            gang,
            snapshot,
            "nothing in the input removes task-groups from running pods, so a restart of YuniKorn "
            "doubles their nodes or fails their jobs",
            "add a policy on pods/status that removes the annotation once a pod has a node",
            most=WARNING,
        )


def _queue(gang: Gang, snapshot: Snapshot) -> YuniKornQueue | None:
    return snapshot.setups.of(YuniKornSetup).queue_of(gang) if task_groups_of(gang) else None


def _hangs_if_failed(gang: Gang, snapshot: Snapshot) -> bool:
    return gang.recreates_pods and not snapshot.setups.of(YuniKornSetup).is_gated(gang)


def _parameters(gang: Gang) -> dict[str, str]:
    texts = (role.annotations.get(YUNIKORN_PARAMETERS) for role in leading_roles(gang))
    return dict(word.partition("=")[::2] for word in str(next(filter(None, texts), "")).split(" "))


def timeout_of(gang: Gang) -> int:
    return _number(_parameters(gang).get(TIMEOUT)) or _DEFAULT_TIMEOUT


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 19 else 0
