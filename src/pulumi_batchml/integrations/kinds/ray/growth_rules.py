"""Rules about worker groups that never grow to what is asked of them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.objects import KeyPath, dig, spell
from pulumi_batchml.core.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.ray.read import (
    CLUSTER_PATHS,
    NO_MAXIMUM,
    RAY,
    autoscales,
    borrows_cluster,
)
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE

_RAY = gangs_of(RAY)
_SERVE = ("spec", "serveConfigV2")


@rule("ray-group-can-grow", WARNING, _RAY, RAY_RELEASE, unless=("ray-spec-valid",))
def group_can_grow(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Only Ray's autoscaler adds workers, and it is off by default, whatever maxReplicas says. It
    picks a group by the resources in its rayStartParams, so never one that offers none. A group of
    CPU workers that has pods and no autoscaler is taken to be scaled by hand.

    Fix: set enableInTreeAutoscaling, with a maxReplicas above minReplicas.
    """
    groups = [role for role in _workers(gang) if not _at(gang, role, "suspend")]
    base = CLUSTER_PATHS[gang.kind]
    switch = (*base, "enableInTreeAutoscaling")
    if not autoscales(gang.entry):
        is_meant = gang.entry.at(*base, "autoscalerOptions") is not None
        for role in groups:
            most = _at(gang, role, "maxReplicas")
            now = role.replicas // (_at(gang, role, "numOfHosts") or 1)
            is_bounded = most not in (None, NO_MAXIMUM)
            if is_bounded and most > now and (is_meant or role.uses_gpus or not now):
                problem = (
                    f"has no autoscaler, so {role.name} stays at {now} replicas, and never grows "
                    f"to its maxReplicas of {most}"
                )
                fixed = f"maxReplicas to {now}" if now else f"replicas to {most}"
                fix = f"set {spell(switch)} to true, or set that group's {fixed}"
                yield gang_fault(gang, problem, fix, (*role.path[:-1], "maxReplicas"))
                return
        return
    for role in groups:
        if role.growth != 0 and (key := _hidden_resource(gang, role)):
            problem = (
                f"tells Ray that {role.name} has a {key} of 0, so the autoscaler never adds it "
                f"for work that needs {'GPUs' if role.uses_gpus else 'anything'}"
            )
            path = (*role.path[:-1], "rayStartParams", key)
            yield gang_fault(gang, problem, f"remove {spell(path)}", path)
            return
    is_fixed = all(role.growth == 0 and role.minimum == role.replicas for role in groups)
    if groups and is_fixed and not snapshot.queues:  # Our prepare caps a job at its quota.
        problem = "has an autoscaler, but no group with a maxReplicas above its minReplicas"
        path = (*groups[0].path[:-1], "maxReplicas")
        fix = f"raise {spell(path)}, or set {spell(switch)} to false"
        yield gang_fault(gang, f"{problem}, so it never grows", fix, path)


@rule("ray-demand-fits-groups", WARNING, _RAY, RAY_RELEASE, unless=("ray-spec-valid",))
def demand_fits_groups(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Ray keeps an entrypoint or a Serve replica pending, with no error, if no pod has its GPUs or
    the groups cannot grow to all of them.

    Fix: raise a group's GPUs or maxReplicas, or ask for less.
    """
    if borrows_cluster(gang.entry) or not (demands := list(_demands(gang))):
        return
    pods = [role for role in gang.active_roles if not role.starts_later]
    sizes = [(_gpus(gang, role), role) for role in pods]
    largest = max(size for size, _ in sizes)
    for name, each, _count, path in demands:
        if each > largest:
            problem = (
                f"asks for {each:g} GPUs for {name}, but its largest pod has {largest:g}, so that "
                "never starts"
            )
            fix = f"give the pods of a worker group {math.ceil(each)} {GPU}, or ask for fewer"
            yield gang_fault(gang, problem, fix, path)
            return
    if any(size and role.growth is None for size, role in sizes):
        return
    most = sum(size * (role.replicas + (role.growth or 0)) for size, role in sizes)
    if (wanted := round(sum(each * count for _, each, count, _ in demands), 4)) > most:
        role = next(role for size, role in reversed(sizes) if size == largest)
        key = "maxReplicas" if autoscales(gang.entry) else "replicas and maxReplicas"
        problem = (
            f"asks for up to {wanted:g} GPUs, but its groups stop at {most:g}, so some Serve "
            "replicas never start"
        )
        more = math.ceil((wanted - most) / largest)
        fix = f"raise {key} of {role.name} by {more}" if role in _workers(gang) else "add workers"
        yield gang_fault(gang, problem, f"{fix}, or ask for fewer replicas", _SERVE)


def _workers(gang: Gang) -> list[Role]:
    return [role for role in gang.roles if "workerGroupSpecs" in role.path]


def _at(gang: Gang, role: Role, *path: str) -> Any:
    return known(gang.entry.at(*role.path[:-1], *path))


def _hidden_resource(gang: Gang, role: Role) -> str | None:
    """The parameter that keeps from Ray what the group is there for."""
    if _at(gang, role, "resources") or _at(gang, role, "rayStartParams", "resources"):
        return None
    key = "num-gpus" if GPU in role.requests else None if role.uses_gpus else "num-cpus"
    is_zero = key and str(_at(gang, role, "rayStartParams", key)) == "0"
    return key if is_zero and not (key == "num-cpus" and _gpus(gang, role)) else None


def _gpus(gang: Gang, role: Role) -> float:
    """As Ray counts them. With no word of them it looks for itself, in the pod's devices."""
    stated = (_at(gang, role, "resources", "GPU"), _at(gang, role, "rayStartParams", "num-gpus"))
    for text in (str(one) for one in stated if one is not None):
        if text.isdecimal():
            return parse_quantity(text) / UNIT
    return sum(n for name, n in role.requests.items() if "gpu" in name or "/mig-" in name) / UNIT


def _demands(gang: Gang) -> Iterator[tuple[str, float, float, KeyPath]]:
    """What asks for GPUs, how many each, and how many of it there may be."""
    path = ("spec", "entrypointNumGpus")
    if each := _number(gang.entry.at(*path)):
        yield "its entrypoint", each, 1, path
    if (text := known(gang.entry.at(*_SERVE))) is None or "num_gpus" not in str(text):
        return
    try:
        applications = _listed(parse_config(text, _SERVE[-1]), "applications")
    except FileError:
        return  # Serve reports that itself.
    for one in (one for own in applications for one in _listed(own, "deployments")):
        if each := _number(dig(one, "ray_actor_options", "num_gpus")):
            count = _number(dig(one, "autoscaling_config", "max_replicas"))
            count = count or _number(dig(one, "num_replicas")) or 1
            yield f"the deployment {dig(one, 'name')}", each, count, _SERVE


def _listed(holder: Any, key: str) -> Sequence[Any]:
    return listed if isinstance(listed := dig(holder, key), list) else ()


def _number(value: Any) -> float:
    return value if type(known(value)) in (int, float) and 0 < value < NO_MAXIMUM else 0
