"""Rules about jobs whose pods all start, and which still do not train as they should."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.runs import TORCHRUN, Run, gpus_of, main_container, runs, torchruns
from pulumi_batchml.check.rules.subjects import gang_fault, gangs, is_ours
from pulumi_batchml.check.rules.training_facts import in_templates
from pulumi_batchml.core.jobs.ranks import needs_ranks
from pulumi_batchml.core.jobs.torchrun import Launch, nodes_of, words_of
from pulumi_batchml.core.kube.empty_dirs import size_limit
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import MIB, format_quantity, parse_quantity
from pulumi_batchml.core.kube.resources import EFA, GPU, MEMORY, describe
from pulumi_batchml.core.kube.unknown import is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations import registry

_SHM_PATHS = ("/dev/shm", "/dev/shm/", "/dev")
_LEAST_SHM = 512 * MIB
_ON_PYTORCH = re.compile("torch|deepspeed|accelerate|vllm|sglang|nemo|megatron")
_ON_DOCKER_HUB = ("pytorch/pytorch", "tensorflow/tensorflow", "horovod/horovod")


@dataclass(frozen=True)
class LacksEfa:
    """An integration's stock image that has neither libfabric nor aws-ofi-nccl."""

    repository: str


@functools.cache
def _stock_images() -> re.Pattern[str]:
    """A mirror has an image's whole name after its own prefix."""
    whole = [one.repository for one in registry.provided("rules", LacksEfa)]
    whole += [f"docker.io/{name}" for name in _ON_DOCKER_HUB]
    names = [*_ON_DOCKER_HUB, *(f"(.+/)?{re.escape(name)}" for name in whole)]
    return re.compile(f"({'|'.join(names)})([:@].*)?")


@rule("torchrun-nnodes-match", ERROR, torchruns, TORCHRUN, is_self_contained=True)
def nnodes_match(run: Run, _: Snapshot) -> Iterator[Fault]:
    """torchrun waits for the fewest nodes that --nnodes names, and takes no more than the most.

    Fix: make --nnodes and the replicas agree.
    """
    for meeting in run.meetings:
        found = [one for one in meeting if not one.is_alone]
        for launch in found:
            if launch.nodes is None:
                continue
            in_all = sum(role.replicas for role in run.peers(launch.role))
            pods = sum(one.role.replicas for one in found if not _meet_apart(launch, one))
            if launch.nodes[0] > in_all:
                outcome = f"has only {in_all} pods, so it will wait for the others until it fails"
            elif launch.nodes[1] < pods:
                outcome = f"has {pods} pods, of which {pods - launch.nodes[1]} will never join"
            else:
                continue
            yield gang_fault(
                run.gang,
                f"runs torchrun with --nnodes={launch.settings['nnodes']} but {outcome}",
                f"set --nnodes to {pods}, or change the number of pods",
                launch.path,
                role=launch.role,
            )
            return


def _meet_apart(one: Launch, other: Launch) -> bool:
    """Roles that each fill their --nnodes, at addresses of their own, are two trainings."""
    keys = ("rdzv_endpoint", "master_addr")
    is_elsewhere = any(one.settings.get(key) != other.settings.get(key) for key in keys)
    return is_elsewhere and all(x.nodes and x.nodes[0] <= x.role.replicas for x in (one, other))


@rule(
    "gang-min-below-nnodes",
    ERROR,
    torchruns,
    TORCHRUN,
    unless=(nnodes_match.id,),
    explains=("gang-min-partial",),
)
def minimum_below_nnodes(run: Run, snapshot: Snapshot) -> Iterator[Fault]:
    """A gang that starts with fewer pods than torchrun waits for holds their GPUs and does nothing.

    Fix: raise minAvailable to --nnodes, as `batchml prepare` does.
    """
    gang = run.gang
    found = [one for meeting in run.meetings for one in meeting if not one.role.is_awaited]
    if (nodes := nodes_of(found)) and gang.minimum < nodes[0]:
        yield gang_fault(
            gang,
            f"may start with {gang.minimum} of its pods, but its torchrun waits for {nodes[0]}",
            or_prepare(f"set minAvailable to {nodes[0]}", snapshot),
        )


@rule("torchrun-ranks-meet", ERROR, torchruns, TORCHRUN, unless=(nnodes_match.id,))
def ranks_meet(run: Run, _: Snapshot) -> Iterator[Fault]:
    """torchrun reads its flags and PET_ variables, and neither MASTER_ADDR nor RANK. A warning
    without --nnodes, since each pod then trains by itself.

    Fix: give torchrun the number of nodes, its rank and the first pod's address.
    """
    for found in run.meetings:
        lost = [one for one in found if one.has_all_variables and _is_lost(one, run)]
        if len(found) > 1 and (host := next(filter(_may_host, lost), None)):
            lost.remove(host)
        if not lost or (pods := sum(one.role.replicas for one in found)) < 2:
            continue
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in lost[0].missing)
        is_apart = "nnodes" in lost[0].missing
        is_local = "standalone" in lost[0].settings
        remove = "remove --standalone" + f" and give it {flags}" * is_apart
        yield gang_fault(
            run.gang,
            f"runs torchrun on {pods} pods "
            + ("with --standalone" if is_local else f"without a usable {flags}")
            + (", so each trains by itself" if is_apart else ", so its ranks will never meet"),
            (remove if is_local else f"give it {flags}")
            + ", or set --nnodes=1 if each pod is to train by itself",
            lost[0].path,
            severity=WARNING if is_apart else ERROR,
            role=lost[0].role,
        )
        return
    run.need_commands()


def _is_lost(launch: Launch, run: Run) -> bool:
    is_implied = "standalone" in launch.settings and "nnodes" not in launch.settings
    return needs_ranks(launch) or (is_implied and not run.facts.may_be_sweep)


def _may_host(launch: Launch) -> bool:
    """The pod at which the others meet may go by the defaults: rank 0, on localhost."""
    settings = launch.settings
    is_first = settings.get("node_rank", "0") == "0" and launch.role.replicas == 1
    is_named = launch.is_static or "rdzv_endpoint" in settings
    return is_first and is_named and "nnodes" in settings and "standalone" not in settings


@rule("host-network-dns", WARNING, runs, KUBERNETES)
def host_network_dns(run: Run, _: Snapshot) -> Iterator[Fault]:
    """A pod on its node's network, or under the dnsPolicy Default, uses the node's resolver, which
    knows no other pod's name. Volcano and the MPI operator set the right policy themselves.

    Fix: set dnsPolicy to ClusterFirstWithHostNet.
    """
    gang = run.gang
    roles = [r for r in gang.roles if _uses_node_dns(r) and run.facts.needs_dns_policy(gang, r)]
    if roles and not gang.is_loose and (gang.replicas > 1 or gang.can_grow):
        key = "hostNetwork" if roles[0].pod_spec.get("hostNetwork") else "dnsPolicy"
        cause = key if key == "hostNetwork" else "the dnsPolicy Default"
        problem = f"has {cause}, so its {roles[0].name} pods cannot look up the others"
        fix = f"set dnsPolicy to ClusterFirstWithHostNet {in_templates(gang, roles)}"
        yield gang_fault(gang, problem, fix, ("spec", key), role=roles[0])


def _uses_node_dns(role: Role) -> bool:
    pod = role.pod_spec
    policy = pod.get("dnsPolicy") or "ClusterFirst"
    return bool(policy == "Default" or (policy == "ClusterFirst" and pod.get("hostNetwork")))


@rule("gang-shared-memory", WARNING, runs, KUBERNETES)
def shared_memory(run: Run, _: Snapshot) -> Iterator[Fault]:
    """A container's /dev/shm has 64 MiB, in which NCCL and PyTorch's data loaders fail. A volume
    there is no larger than its sizeLimit, and what it holds counts against the memory limit.

    Fix: mount an emptyDir with medium: Memory at /dev/shm, as `batchml prepare` does.
    """
    gang = run.gang
    flaws = [(role, flaw) for role in gang.roles if gpus_of(role) and (flaw := _shm(run, role))]
    if flaws:
        role, (problem, fix) = flaws[0]
        where = in_templates(gang, [one for one, flaw in flaws if flaw[1] == fix])
        path = ("spec", "containers", main_container(role)[0])
        yield gang_fault(gang, problem, f"{fix} {where}", path, role=role)


def _shm(run: Run, role: Role) -> tuple[str, str] | None:
    pod, (_, container) = role.pod_spec, main_container(role)
    mounts = known(container.get("volumeMounts"))
    listed = mounts if isinstance(mounts, list) else ()
    names = [dig(one, "name") for one in listed if dig(one, "mountPath") in _SHM_PATHS]
    if not names:
        if pod.get("hostIPC") or not _needs_shm(run, role, container):
            return None
        problem = f"mounts nothing at /dev/shm, so its {role.name} pods have only 64 MiB there"
        fix = "mount an emptyDir with medium: Memory at /dev/shm"
        return f"{problem}, in which NCCL and data loaders fail", fix
    volumes: list[Manifest] = pod.get("volumes") or []
    volume = next((one for one in volumes if one.get("name") == names[0]), {})
    if "emptyDir" not in volume:
        return None
    if not dig(volume, "emptyDir", "medium"):
        problem = f"has the node's disk at /dev/shm of its {role.name} pods, and not memory"
        return problem, f"set medium: Memory on the volume {names[0]}"
    if not (size := size_limit(volume)):
        return None
    allows = f"allows {describe(MEMORY, size)} at /dev/shm"
    if size < _LEAST_SHM:
        problem = f"{allows}, in which NCCL and data loaders soon fail"
        return problem, f"remove the sizeLimit of the volume {names[0]}"
    limit = parse_quantity(dig(container, "resources", "limits", MEMORY) or 0)
    if 0 < limit < size:
        problem = f"{allows}, but is killed once it uses {describe(MEMORY, limit)} in all"
        return problem, f"set the sizeLimit of the volume {names[0]} below {format_quantity(limit)}"
    return None


def _needs_shm(run: Run, role: Role, container: Manifest) -> bool:
    if (fewest := run.facts.gpus_that_share_memory(run.gang)) is None or not gpus_of(role):
        return False
    if gpus_of(role) >= (fewest or 2):
        return True
    image = container.get("image")
    text = " ".join([image if isinstance(image, str) else "", *words_of(container)])
    return not fewest and bool(_ON_PYTORCH.search(text))


@rule("efa-image-lacks-plugin", WARNING, gangs, "the stock images that it names")
def efa_image(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """NCCL uses EFA only if the image has libfabric and aws-ofi-nccl, and otherwise takes TCP in
    silence. pytorch/pytorch, tensorflow/tensorflow, horovod/horovod and Kubeflow's
    deepspeed-runtime have neither. Other images are not judged.

    Fix: use an image that has both, such as one of AWS's Deep Learning Containers.
    """
    for role in (role for role in gang.roles if is_unknown(role.requests) or EFA in role.requests):
        for index, container in enumerate(role.pod_spec["containers"]):
            image = container.get("image")
            if not (isinstance(image, str) and _stock_images().fullmatch(image)):
                continue
            if role.requests.get(EFA) and role.accelerator == GPU and gang.replicas > 1:
                yield gang_fault(
                    gang,
                    f"has EFA devices, but {image} cannot use them, so NCCL will take TCP",
                    "use an image with libfabric and aws-ofi-nccl, such as one of AWS's Deep "
                    "Learning Containers",
                    ("spec", "containers", index, "image"),
                    role=role,
                )
                return


def or_prepare(fix: str, snapshot: Snapshot) -> str:
    """`prepare` needs a platform of ours."""
    return f"pass it through batchml prepare, or {fix}" if is_ours(snapshot) else fix
