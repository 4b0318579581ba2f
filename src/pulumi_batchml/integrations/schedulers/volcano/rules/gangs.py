"""Rules that let a gang start from zero nodes under Volcano."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import (
    ERROR,
    UNDECIDED,
    WARNING,
    Fault,
    error_if,
    fault,
)
from pulumi_batchml.check.rules.quotas import FITS_QUEUE, GROWS_PAST_QUEUE
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.scheduler_facts import as_mapping
from pulumi_batchml.check.rules.subjects import (
    fits_on,
    gang_fault,
    gangs,
    gangs_on,
    missing_cure,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.resources import (
    ACCELERATORS,
    EFA,
    Resources,
    container_requests,
    describe,
    exceeded,
    format_resources,
    is_device,
    passed,
)
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.volcano.detect import ADD_GATE, REVEAL
from pulumi_batchml.integrations.schedulers.volcano.keys import (
    VOLCANO_GATE,
    VOLCANO_GATES_FEATURE,
    VOLCANO_QUEUE,
)
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.rules.exceptions import (
    COUNT_ONLY_REQUESTS,
    IGNORE_QUEUE_ANNOTATION,
    MAKE_PODS_EARLY,
    QUEUE_FIELDS,
    UNDERSTATE_SIZE,
    WHOLE_SIZE_FIELDS,
)
from pulumi_batchml.integrations.schedulers.volcano.rules.gates import awaits_admission, is_gated
from pulumi_batchml.integrations.schedulers.volcano.rules.setup import overcommits, own_queue_flaw
from pulumi_batchml.integrations.schedulers.volcano.setup import ROOT, VolcanoSetup
from pulumi_batchml.integrations.schedulers.volcano.topology import hard_topology

_GANGS, _FITS = gangs_on(VOLCANO), fits_on(VOLCANO)
_GUARANTEE = "make guarantee.resource and deserved equal to capability"


@dataclass(frozen=True)
class UsedQueue:
    """A queue, and the gangs in it."""

    entry: Entry
    queue: Queue
    fits: Sequence[GangFit]


def _used_queues(snapshot: Snapshot) -> list[UsedQueue]:
    setup = snapshot.setups.of(VolcanoSetup)
    users: dict[str, list[GangFit]] = {name: [] for name in setup.queues}
    for fit in snapshot.once(_FITS):
        queue = attempt(setup.queue_of, fit.gang)
        if not is_unknown(queue) and queue:
            users.setdefault(queue.name, []).append(fit)
    queues = {**setup.built_in_queues, **setup.queues}
    return [
        UsedQueue(queues[k].entry or fits[0].entry, queues[k], fits) for k, fits in users.items()
    ]


@rule("queue-scales-from-zero", ERROR, _used_queues, "Volcano 1.10.2 to 1.15.1")
def scales_from_zero(used: UsedQueue, snapshot: Snapshot) -> Iterator[Fault]:
    """Beyond its guarantee a flat queue is bounded by the nodes that exist. A gang that it does not
    admit gets no pods, or gated ones, so Karpenter launches none. A warning for gangs whose pods
    ask for nodes without waiting, as Ray's do.

    Fix: make guarantee.resource and deserved equal to capability, for every resource that pods
    request.
    """
    queue, config = used.queue, snapshot.setups.of(VolcanoSetup).config
    if queue.pool is not None:
        if flaw := own_queue_flaw(queue, snapshot):
            problem = f"{flaw}, so a larger gang is never admitted and no node is launched for it"
            yield fault(used.entry, problem, _GUARANTEE, ("spec", "guarantee"))
        return
    if config and (config.is_hierarchical or overcommits(snapshot)):
        return
    if config and not (config.admits_by("capacity") or config.admits_by("proportion")):
        return
    waiting = [fit for fit in used.fits if awaits_admission(fit.gang, snapshot)]
    for fit in waiting or (used.fits if config and queue.entry else ()):
        if not exceeded(fit.gang.declared or fit.requests, queue.assured):
            continue
        charged = _admitted_by(fit.gang)
        short = sorted(exceeded(charged, queue.assured), key=lambda name: not is_device(name))
        if not short or passed(charged, queue.ceiling) or not fit.needs_launch:
            continue
        name = short[0]
        what = (
            "has no guarantee"
            if not queue.assured.get(name)
            else f"guarantees only {describe(name, queue.assured[name])}"
        )
        outcome = "gets no node" if waiting else "starts only if its pods buy nodes beforehand"
        problem = (
            f"{what}, so a gang that needs more {name} than the cluster has is not admitted, and "
            f"{outcome}"
        )
        if config is None:
            problem = (
                f"{what} for {name}; whether it admits gangs from zero nodes depends on Volcano's "
                "config, which is not in the input"
            )
        subject = "" if queue.entry else f"uses queue {queue.name}, which "
        is_stuck = bool(waiting and queue.entry) and is_device(name)
        severity = error_if(is_stuck) if config else UNDECIDED
        path = ("spec", "guarantee") if queue.entry else ()
        fix = _GUARANTEE
        if not queue.entry:
            fix = f"declare Queue/{queue.name} with a capability, and {fix}"
        yield fault(used.entry, subject + problem, fix, path, [fit.entry], severity)
    if config and queue.is_leaf and not snapshot.once(_GANGS) and snapshot.gang_pools:
        for name in exceeded(queue.ceiling, queue.assured)[:1]:
            problem = f"allows more {name} than it guarantees, so it admits no such gang from zero"
            yield fault(used.entry, problem, _GUARANTEE, ("spec",), severity=WARNING)


@rule("root-lists-resources", ERROR, _FITS, "Volcano 1.14.2 to 1.15.1")
def root_lists_resources(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Under hierarchy, root grants none of a resource that its capability leaves out, such as the
    storage that an MPI launcher is given. With no capability it grants only devices that exist.

    Fix: list every requested resource in root's capability.
    """
    setup = snapshot.setups.of(VolcanoSetup)
    root, config = setup.queues.get(ROOT), setup.config
    if not (config.is_hierarchical if config else root and root.ceiling):
        return
    wanted = sorted(fit.requests, key=lambda name: name not in ACCELERATORS)
    if root and root.ceiling:
        missing = [name for name in wanted if name not in root.ceiling]
    else:
        is_stuck = awaits_admission(fit.gang, snapshot) and fit.needs_launch
        missing = [name for name in wanted if is_device(name) and is_stuck]
    holder = root.entry if root else setup.config_entry
    if missing and holder:
        yield fault(
            holder,
            f"root's capability does not list {missing[0]}, so gangs that request it will not "
            "start",
            f"list {missing[0]}, and all else that pods request, in the capability of Queue/root; "
            "once root exists, volcano-admission allows that only with "
            "--enable-root-queue-protection=false",
            ("spec", "capability"),
            [fit.entry],
            error_if(bool(config and root)),
        )


@rule("gang-partial-fit-guard", ERROR, _FITS, "Volcano 1.7 to 1.15.1", KARPENTER)
def partial_fit_guard(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano calls the pods that would fit on free nodes Schedulable. Karpenter sees only the
    others, fits them onto those same nodes, and so never launches enough.

    Fix: rewrite that reason to Unschedulable at admission, as GangGuard does, or use a static pool.
    """
    gang = fit.gang
    if not snapshot.pools or snapshot.admission.applies(REVEAL, gang.namespace):
        return
    if gang.is_grouped and not gang.runs_short and fit.needs_launch and fit.spans_nodes:
        yield missing_cure(
            snapshot.setups.of(VolcanoSetup),
            gang,
            snapshot,
            "nothing in the input shows Karpenter a whole gang, so one that partly fits on warm "
            "nodes stalls beside them for good",
            "install GangGuard, or a policy that rewrites the pods' reason Schedulable",
        )


@rule(
    "gang-queue-gate",
    WARNING,
    _FITS,
    "Volcano 1.15",
    *MAKE_PODS_EARLY,
    unless=(FITS_QUEUE, GROWS_PAST_QUEUE),
)
def queue_gate(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Pods that are made before their queue admits them, as Ray's and elastic workers are, look
    unschedulable to Karpenter while they only wait for quota.

    Fix: gate them with scheduling.volcano.sh/queue-allocation-gate, as GangGuard does.
    """
    gang = fit.gang
    if gang.waits_for_queue and not gang.can_grow and gang.minimum >= gang.replicas:
        return
    if fit.needs_launch and not is_gated(gang, snapshot):
        yield missing_cure(
            snapshot.setups.of(VolcanoSetup),
            gang,
            snapshot,
            "nothing in the input gates pods that wait for quota, so Karpenter buys them nodes "
            "that they cannot use",
            f"install GangGuard, or turn on {VOLCANO_GATES_FEATURE} in volcano-scheduler and "
            "volcano-admission, give the latter /pods/mutate and --admission-conf, and annotate "
            f'the pods with {VOLCANO_GATE}: "true"',
            most=WARNING,
        )


@rule("queue-gate-complete", ERROR, gangs, "Volcano 1.15")
def queue_gate_complete(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The gate needs the feature on both the scheduler and the admission webhook, /pods/mutate with
    a config file, and the capacity plugin. With only some, pods are not gated, or gated for good.

    Fix: turn all of them on, or drop the annotation.
    """
    role = next((role for role in gang.roles if VOLCANO_GATE in role.annotations), None)
    if role is None:
        return
    setup = snapshot.setups.of(VolcanoSetup)
    scheduler, admission, config = setup.controller, setup.admission, setup.config
    feature = f"the gate {VOLCANO_GATES_FEATURE}"
    adds_gate = snapshot.admission.applies(ADD_GATE, gang.namespace)
    lacking: list[tuple[Entry | None, str]] = []
    if admission and not adds_gate:
        if not admission.gate(VOLCANO_GATES_FEATURE, False):
            lacking.append((admission.entry, f"{feature} on volcano-admission"))
        if "/pods/mutate" not in (admission.flag("enabled-admission") or ""):
            lacking.append((admission.entry, "/pods/mutate in enabled_admissions"))
        if admission.flag("admission-conf") is None:
            lacking.append((admission.entry, "--admission-conf"))
        adds_gate = not lacking
    is_lifted = known(gang.family) is VOLCANO
    if not is_lifted:
        lacking.append((None, "Volcano as its scheduler"))
    if scheduler and not scheduler.gate(VOLCANO_GATES_FEATURE, False):
        is_lifted = False
        lacking.append((scheduler.entry, f"{feature} on volcano-scheduler"))
    if config and not config.fault and "capacity" not in config.plugins:
        lacking.append((setup.config_entry, "the capacity plugin"))
    if lacking and not snapshot.admission.is_guarded(gang.namespace):
        is_stuck = adds_gate and not is_lifted
        holders = " and ".join(dict.fromkeys(entry.reference for entry, _ in lacking if entry))
        yield gang_fault(
            gang,
            f"asks for the queue gate without {' or '.join(what for _, what in lacking)}, so its "
            f"pods will {'stay gated for good' if is_stuck else 'not be held by it'}",
            f"add what is missing{f' to {holders}' if holders else ''}, or remove the annotation",
            ("metadata", "annotations", VOLCANO_GATE),
            [entry for entry, _ in lacking],
            error_if(is_stuck),
            role,
        )


@rule("gpu-in-requests", WARNING, _GANGS, VOLCANO, *COUNT_ONLY_REQUESTS)
def gpu_in_requests(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """These controllers tell Volcano only the requests as written. A GPU that is only in limits
    passes the queue unseen, so a gang over its quota buys nodes and never starts.

    Fix: repeat each device in requests.
    """
    if gang.counted_limits == "all" or not gang.operator_groups or gang.declared:
        return
    for role in gang.active_roles:
        if unseen := _uncounted(role, gang):
            problem = (
                f"{role.name} has {unseen[0]} only in limits, so its queue is not charged for it"
            )
            fix = f"repeat {unseen[0]} in requests"
            yield gang_fault(gang, problem, fix, ("spec", "containers"), role=role)
            return


@rule("gang-reserves-its-size", WARNING, _GANGS, VOLCANO, *UNDERSTATE_SIZE)
def reserves_its_size(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Volcano admits a gang by its minResources, which for Spark is all that holds room for the
    executors. The Spark operator leaves out GPUs and overhead, and misreads sizes such as 4g.

    Fix: state the whole size, in batchSchedulerOptions.resources or minResources.
    """
    own_field = WHOLE_SIZE_FIELDS.get(gang.operator)
    if not (gang.declared or (own_field and gang.operator_groups)):
        return
    wanted = gang.minimum_requests
    short = exceeded(wanted, gang.declared)
    scarce = [n for n in short if is_device(n) and n != EFA]  # That comes with its GPUs.
    for name in [n for n in short if own_field or n in scarce or n in gang.declared][:1]:
        key = ".".join(own_field) if own_field else "minResources"
        yield gang_fault(
            gang,
            f"needs {describe(name, wanted[name])}, but is admitted as if it needed less, so its "
            "pods may not fit once it has started",
            f"set {key} to {as_mapping(format_resources(wanted))}",
            own_field[:-1] if own_field else (),
        )


@rule("gang-queue-ignored", WARNING, _GANGS, VOLCANO, *IGNORE_QUEUE_ANNOTATION)
def queue_ignored(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A controller that makes the PodGroup takes its queue from one place. Volcano's annotation
    anywhere else does nothing, and the job lands in another queue than it seems to.

    Fix: name the queue where the job's kind takes it.
    """
    if not gang.operator_groups:
        return
    holders = (gang.entry.annotations, *(role.annotations for role in gang.roles))
    written = (annotations.get(VOLCANO_QUEUE) for annotations in holders)
    if (name := next(filter(None, written), None)) and name != (used := gang.queue or "default"):
        yield gang_fault(
            gang,
            f"is annotated with the queue {name} where nothing reads it, so it goes to {used}",
            f"name the queue in {QUEUE_FIELDS.get(gang.operator, 'spec.queue')}",
            ("metadata", "annotations"),
        )


@rule("no-hard-topology", WARNING, _FITS, VOLCANO, KARPENTER)
def no_hard_topology(fit: GangFit, _: Snapshot) -> Iterator[Fault]:
    """Karpenter knows nothing of HyperNodes, so the nodes that it launches may satisfy no tier.

    Fix: set the mode to soft, and use one zone and a placement group.
    """
    if (path := hard_topology(fit.gang)) is not None and fit.needs_launch:
        problem = "demands a network tier that Karpenter cannot aim for, so its nodes may sit idle"
        yield gang_fault(fit.gang, problem, "set networkTopology.mode to soft", path)


def _admitted_by(gang: Gang) -> Resources:
    """Its minResources."""
    unseen = {name for role in gang.roles for name in _uncounted(role, gang)}
    containers = [one for role in gang.roles for one in role.pod_spec["containers"]]
    # What operators inject is not in it.
    written = {name for container in containers for name in container_requests(container)} - unseen
    return gang.declared or {k: v for k, v in gang.minimum_requests.items() if k in written}


def _uncounted(role: Role, gang: Gang) -> list[str]:
    found = []
    for container in role.pod_spec["containers"] if gang.counted_limits != "all" else ():
        requests, limits = (dig(container, "resources", key) for key in ("requests", "limits"))
        if requests is limits or (requests and limits and limits.keys() <= requests.keys()):
            continue
        if requests is not None or gang.counted_limits == "none":
            found += [
                n
                for n in limits or ()
                if is_device(n) and n in role.requests and n not in (requests or ())
            ]
    return found
