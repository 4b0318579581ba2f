"""Rules that compare the processes that a job starts with its pods and their GPUs."""

import math
import re
from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.launchers import MPI, MPI_RANKS, MPI_RANKS_PER_HOST, Call
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.runs import (
    TORCHRUN,
    Run,
    gpus_of,
    main_container,
    runs,
    with_settings,
)
from pulumi_batchml.check.rules.subjects import gang_fault
from pulumi_batchml.check.rules.training_facts import Setting
from pulumi_batchml.core.jobs.torchrun import PROGRAM, environment, words_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.resources import CPU, MEMORY, is_device
from pulumi_batchml.core.model.gang import Role

_LAUNCHERS = "the flags of accelerate, DeepSpeed, Open MPI, vLLM, SGLang and Megatron"
_JOB = ("batch", "Job")
_AUTOSCALER = ("autoscaling", "HorizontalPodAutoscaler")
_PARALLEL = re.compile(
    r"(?<![\w-])--?([tp])(?:(?:ensor|ipeline)[-_](?:model[-_])?parallel[-_]size|p(?:[-_]size)?)"
    r"[=\s]+(\d{1,9})\b"
)
_OWN_THREADS = {"-g", "--ngpus", "-t", "--nthreads"}  # As NCCL's tests drive several GPUs.


@rule(
    "processes-match-gpus", WARNING, runs, TORCHRUN, _LAUNCHERS, unless=("torchrun-nnodes-match",)
)
def processes_match_gpus(run: Run, _: Snapshot) -> Iterator[Fault]:
    """A launcher starts as many processes as it is told, and a framework believes its count of
    GPUs. With too many, one finds no GPU of its own and fails. With too few, GPUs idle. torchrun
    starts one unless it or its operator says more.

    Fix: make the number and the pods' GPUs agree.
    """
    if found := next(_miscounts(run), None):
        yield found


def _miscounts(run: Run) -> Iterator[Fault]:
    gang = run.gang
    for role in gang.active_roles:
        told = run.facts.announced_gpus(gang, role)
        # Hiding a head's GPUs with 0 is usual, and other devices are counted apart.
        if told and (count := _whole(told.value)) and count != (gpus := gpus_of(role)):
            if gpus or not any(map(is_device, role.requests)):
                yield _per_pod(run, role, told, count, gpus)
            continue
        told = _processes(run, role)
        if told and (count := _whole(told.value)) and (gpus := gpus_of(role)) not in (0, count):
            yield _per_pod(run, role, told, count, gpus)
    if run.has_command and gang.uses_gpus and not gang.can_grow:
        for role in filter(gpus_of, gang.active_roles):
            yield from _split_too_far(run, role)
        for call in run.launchers:
            yield from _of_launcher(run, call)


def _whole(value: object) -> int:
    return int(text) if re.fullmatch(r"\d{1,9}", text := str(value)) else 0


def _processes(run: Run, role: Role) -> Setting | None:
    """A flag outranks the operator, and that outranks the pod's own variable."""
    of_operator = run.facts.processes(run.gang, role)
    launch = run.has_command and next((one for one in run.torchruns if one.role is role), None)
    if not launch:
        return of_operator
    path = (*role.path, *launch.path) if role.entry is None else ()
    flags = (value for name, value in launch.settings.items() if name.startswith("nproc"))
    if (value := next(flags, None)) is not None:
        return Setting("--nproc-per-node", value, path)
    if not launch.has_all_flags:
        return None
    if of_operator or not launch.has_all_variables:
        return of_operator
    return Setting("--nproc-per-node", launch.env.get("PET_NPROC_PER_NODE", 1), path)


def _per_pod(run: Run, role: Role, told: Setting, count: int, gpus: int) -> Fault:
    problem = f"runs with {told.name} at {count}, but each {role.name} pod has {_gpus(gpus)}"
    fix = f"set {told.name} to {gpus}"
    return gang_fault(run.gang, problem + _outcome(count, gpus), fix, told.path)


def _gpus(count: int) -> str:
    return f"{count} GPU{'s' * (count != 1)}"


def _outcome(count: int, gpus: int) -> str:
    if count < gpus:
        return f", so {gpus - count} may idle"
    return ", so some of its work finds no GPU of its own"


def _ranks(run: Run, role: Role) -> list[tuple[int, int]]:
    """The pods with GPUs that a command of this role can reach, and the GPUs of each."""
    if run.gang.is_loose:
        return [(1, gpus_of(role))] * bool(gpus_of(role))
    return [(one.replicas, gpus_of(one)) for one in run.peers(role) if gpus_of(one)]


def _of_launcher(run: Run, call: Call) -> Iterator[Fault]:
    role, is_mpi = call.role, call.program in MPI
    if not (ranks := _ranks(run, role)):
        return
    own, pods = gpus_of(role), sum(count for count, _ in ranks)
    in_all = sum(count * gpus for count, gpus in ranks)
    machines = call.count("num_machines", "num_nodes")
    reaches_all = is_mpi or (machines is not None and machines[1] == pods)
    if stated := call.count(*(MPI_RANKS if is_mpi else ("num_processes",))):
        # A launcher may have GPUs that it does not use, and a pod may train by itself.
        sound = {in_all, in_all - own * role.replicas or in_all, own or in_all}
        sound = {in_all} if reaches_all and not is_mpi else sound
        has, gpus = "its pods have", in_all
        if machines and not reaches_all:
            return
        if not reaches_all and pods > 1 and stated[1] < in_all:
            return  # A config file may name fewer machines.
    elif stated := call.count(*(MPI_RANKS_PER_HOST if is_mpi else ("num_gpus",))):
        sound = {gpus for _, gpus in ranks}
        has, gpus = "each pod has", min(sound)
    else:
        return
    flag, count = stated
    spawns = _OWN_THREADS & {*call.arguments} or PROGRAM.search(" ".join(call.arguments))
    if count and count not in sound and not (count < gpus and spawns):
        problem = f"runs {call.program} with {flag} {count}, but {has} {_gpus(gpus)}"
        path = ("spec", "containers", call.container)
        fix = f"set {flag} to {gpus}"
        yield gang_fault(run.gang, problem + _outcome(count, gpus), fix, path, role=role)


def _split_too_far(run: Run, role: Role) -> Iterator[Fault]:
    index, container = main_container(role)
    text = " ".join(words_of(container))
    sizes = _PARALLEL.findall(text)
    has_outside_peers = run.gang.is_loose and re.search("nodes|address", text)
    if len(dict(sizes)) < len(sizes) or has_outside_peers:
        return
    parts = math.prod(int(size) for _, size in sizes)
    if parts > (gpus := sum(count * each for count, each in _ranks(run, role))):
        problem = f"splits its model over {parts} GPUs, but its pods have {gpus}"
        fix = f"lower the tensor and pipeline parallel sizes to a product of at most {gpus}"
        yield gang_fault(run.gang, problem, fix, ("spec", "containers", index), role=role)


@rule("world-size-matches-pods", WARNING, with_settings, TORCHRUN, _LAUNCHERS)
def world_size(run: Run, _: Snapshot) -> Iterator[Fault]:
    """Ranks wait until as many have joined as WORLD_SIZE, --num_machines or --num_nodes says.
    `torchrun-nnodes-match` judges torchrun. All the completions of a Job that are ranks must run at
    once.

    Fix: make the number and the replicas agree.
    """
    if run.gang.is_loose or run.gang.is_elastic:
        return
    if run.gang.entry.kind == _JOB and (found := _taking_turns(run)):
        yield found
        return
    if run.torchruns:
        return
    if run.launchers:
        faults = (_machines_miscounted(run, call) for call in run.launchers)
    else:
        faults = (_world_miscounted(run, role) for role in run.gang.roles)
    if found := next(filter(None, faults), None):
        yield found


def _taking_turns(run: Run) -> Fault | None:
    role, in_all = run.gang.roles[0], run.entry.at("spec", "completions")
    if not isinstance(in_all, int) or in_all <= role.replicas:
        return None
    stated = [one.nodes[0] for one in run.torchruns if one.nodes]
    stated += [_whole(one.flags.get("num_machines")) for one in run.launchers]
    if in_all not in (stated or [_world_of_one_gpu_pods(role)]):
        return None
    problem = f"waits for {in_all} pods, but runs only {role.replicas} at once, so they never meet"
    return gang_fault(run.gang, problem, f"set parallelism to {in_all}", ("spec", "parallelism"))


def _world_of_one_gpu_pods(role: Role) -> int:
    size = environment(main_container(role)[1]).get("WORLD_SIZE")
    return _whole(size) if gpus_of(role) == 1 else 0


def _working_pods(run: Run, role: Role) -> int:
    return sum(one.replicas for one in run.peers(role) if gpus_of(one) or not run.gang.uses_gpus)


def _machines_miscounted(run: Run, call: Call) -> Fault | None:
    """DeepSpeed starts its own ranks, on the job's pods."""
    role, stated = call.role, call.count("num_machines", "num_nodes", "nnodes")
    if not stated or not (call.program == "deepspeed" or run.facts.has_all_peers(run.gang, role)):
        return None
    (flag, count), pods = stated, _working_pods(run, role)
    if count in (1, pods, sum(one.replicas for one in run.peers(role))):
        return None
    problem = f"runs {call.program} with {flag} {count}, but has {pods} pods"
    path = ("spec", "containers", call.container)
    return gang_fault(run.gang, problem, f"set {flag} to {pods}", path, role=role)


def _world_miscounted(run: Run, role: Role) -> Fault | None:
    gang, (index, container) = run.gang, main_container(role)
    if (given := (role.operator_env or {}).get("WORLD_SIZE")) is not None:
        return _unlaunched(run, role, _whole(given)) if _whole(given) > gang.replicas else None
    if not (container.get("env") and run.facts.has_all_peers(gang, role)):
        return None
    if (size := _whole(environment(container).get("WORLD_SIZE"))) < 2:
        return None
    pods, peers = _working_pods(run, role), run.peers(role)
    gpus = sum(one.replicas * gpus_of(one) for one in peers)
    is_even = pods and size % pods == 0 and size <= (gpus or size)
    if is_even or size in (gpus, sum(one.replicas for one in peers)):
        return None
    has = f"{pods} pods" + (f" with {_gpus(gpus)} in all" if gpus else "")
    problem = f"sets WORLD_SIZE to {size}, but has {has}, so its ranks will not add up"
    fix = f"set WORLD_SIZE to {gpus or pods}, with a process for each"
    return gang_fault(gang, problem, fix, ("spec", "containers", index, "env"), role=role)


def _unlaunched(run: Run, role: Role, size: int) -> Fault | None:
    """Its operator counts several processes in each pod, and leaves starting them to torchrun."""
    told, words = run.facts.processes(run.gang, role), words_of(main_container(role)[1])
    if not (told and words and re.fullmatch(r"(.*/)?python[\d.]*", words[0])):
        return None
    problem = (
        f"gets a WORLD_SIZE of {size} from {told.name}, but starts one process in each of its "
        f"{run.gang.replicas} pods, so they wait for the rest unless the script spawns them"
    )
    return gang_fault(run.gang, problem, f"run torchrun in place of {words[0]}", told.path)


@rule("gpu-job-scaled-by-cpu", WARNING, runs, KUBERNETES)
def scaled_by_cpu(run: Run, snapshot: Snapshot) -> Iterator[Fault]:
    """A pod's use of CPU or memory says little of its GPUs, and does not fall as ranks are added.
    An autoscaler that follows it takes the job to one of its bounds, and each step restarts it.

    Fix: remove the metric, or use one that measures the job's own work.
    """
    gang = run.gang
    own = run.facts.scaling_metrics(gang)
    if own and (name := _host_resource(own.value)) and gang.uses_gpus:
        problem = f"is resized by its use of {name}, which says little of its GPUs"
        yield gang_fault(gang, problem, f"remove {own.name}", own.path)
    for scaler in snapshot.once(_autoscalers).get((gang.kind, gang.name), ()):
        metrics = scaler.at("spec", "metrics") or [{"resource": {"name": CPU}}]
        name = _host_resource(metrics) if scaler.shares_namespace(gang.namespace) else None
        if name and gang.uses_gpus and not gang.is_loose:
            problem = f"resizes {gang.reference} by {name}, which says little of its GPUs"
            fix = "replace the metric with one that measures the job's own work"
            yield fault(scaler, problem, fix, ("spec", "metrics"), [gang.entry])


def _autoscalers(snapshot: Snapshot) -> dict[tuple[str, str], list[Entry]]:
    found: dict[tuple[str, str], list[Entry]] = {}
    for scaler in snapshot.inventory.of(_AUTOSCALER):
        kind, name = (scaler.at("spec", "scaleTargetRef", key) for key in ("kind", "name"))
        if isinstance(kind, str) and isinstance(name, str):
            found.setdefault((kind, name), []).append(scaler)
    return found


def _host_resource(metrics: Any) -> str | None:
    listed = metrics if isinstance(metrics, list) else ()
    names = (dig(one, key, "name") for one in listed for key in ("resource", "containerResource"))
    return next((name for name in names if name in (CPU, MEMORY)), None)
