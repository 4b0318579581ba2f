"""Rules about pods that are placed, and in which Ray does not start."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import GIB, UNIT, parse_quantity
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.ray.read import CLUSTER_PATHS, RAY

_RAY = gangs_of(RAY)
_RELEASES = "Ray 2"
_CONTAINER = ("spec", "containers", 0)
_LIMIT = (*_CONTAINER, "resources", "limits", "memory")
_STORE = "object-store-memory"
_GB = 10**9 * UNIT
_VERSION = re.compile(r"(?<![a-z])ray(?:-ml|-llm)?[-_:]?v?(2\.\d{1,3}\.\d{1,3})")
_PYTHON = re.compile(r"-py3(\d{1,2})\b")
_STOCK = re.compile(r"(.*/)?rayproject/ray(-ml|-llm)?:[\d.]+(-(py\d+|cpu|gpu|cu\d+|aarch64))*")


class _Shown(NamedTuple):
    ray: str | None = None
    python: str | None = None
    is_stock: bool = False


@functools.lru_cache(maxsize=1024)
def _read(image: str) -> _Shown:
    ray, python = _VERSION.search(image), _PYTHON.search(image)
    return _Shown(ray and ray[1], python and f"3.{python[1]}", bool(_STOCK.fullmatch(image)))


def _container(role: Role) -> Manifest:
    main: Manifest = role.pod_spec["containers"][0]
    return main


def _shown(role: Role) -> _Shown:
    """Nothing for an image that is not known yet."""
    image = _container(role).get("image")
    return _read(image) if isinstance(image, str) else _Shown()


def _nodes(gang: Gang) -> list[Role]:
    """The head and its workers, without a RayJob's submitter."""
    return [role for role in gang.active_roles if role.operator_labels]


def _has_command(role: Role) -> bool:
    """It may install another Ray, or start Ray with other flags."""
    return any(_container(role).get(key) for key in ("command", "args", "lifecycle"))


def _parameter(gang: Gang, role: Role, name: str) -> object:
    return gang.entry.at(*role.path[:-1], "rayStartParams", name)


@rule("ray-versions-agree", ERROR, _RAY, _RELEASES)
def versions_agree(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A worker exits unless its Ray and its Python are those of the head. Versions are read from
    the images' names, so this is a warning unless both are Ray's own images, with no command.

    Fix: give the head and the workers images of one Ray and one Python.
    """
    if not any(any(_shown(role)) for role in gang.roles) or not (nodes := _nodes(gang)):
        return
    head = nodes[0]
    for role in nodes[1:]:
        ours, theirs = (_read(str(_container(one).get("image"))) for one in (head, role))
        for name, wanted, has in zip(("Ray", "Python"), ours, theirs, strict=False):
            if wanted and has and wanted != has:
                is_stock = ours.is_stock and theirs.is_stock
                is_sure = is_stock and not (_has_command(head) or _has_command(role))
                problem = (
                    f"has {name} {has} in the image of its {role.name} pods and {wanted} in the "
                    f"head's, so those workers {'will' if is_sure else 'may'} exit as they join"
                )
                fix = f"give the {role.name} pods an image with {name} {wanted}"
                path, severity = (*_CONTAINER, "image"), error_if(is_sure)
                yield gang_fault(gang, problem, fix, path, severity=severity, role=role)
                return


@rule("ray-head-has-memory", WARNING, _RAY, _RELEASES)
def head_has_memory(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A head runs Ray's control store and dashboard before any work. KubeRay raised its samples'
    heads to 2G, and later to 5Gi, as they ran out of memory. Reported: 2Gi or less from Ray 2.46
    with the dashboard on, less than 2G otherwise, and less than 1G where no version shows.

    Fix: raise the head's memory limit to 5Gi.
    """
    head = gang.roles[0] if gang.roles else None
    if not (head and head.operator_labels and (limit := dig(head.template, *_LIMIT))):
        return
    if (amount := parse_quantity(limit)) > 2 * GIB:
        return
    version = _shown(head).ray or gang.entry.at(*CLUSTER_PATHS[gang.kind], "rayVersion")
    minor = re.match(r"2\.(\d{1,3})", str(version))
    has_dashboard = str(_parameter(gang, head, "include-dashboard")).lower() != "false"
    if (minor and int(minor[1]) >= 46 and has_dashboard) or amount < (2 if minor else 1) * _GB:
        problem = f"limits its head to {limit} of memory, so it may be killed as Ray starts"
        yield gang_fault(gang, problem, "raise the head's memory limit to 5Gi", _LIMIT, role=head)


@rule("ray-object-store-fits", ERROR, _RAY, _RELEASES)
def object_store_fits(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Ray does not start with an object store that is larger than its container's memory limit. A
    warning if the container has a command of its own, or is privileged and may not see its limit.

    Fix: lower object-store-memory, or raise the limit.
    """
    for role in gang.roles:
        store = _parameter(gang, role, _STORE)
        if not (store and role.has_pods and re.fullmatch(r"\d{1,20}", str(store))):
            continue
        limit = dig(role.template, *_LIMIT)
        if not limit or _parameter(gang, role, "plasma-directory"):  # Ray checks none there.
            continue
        if int(str(store)) > (most := parse_quantity(limit) // UNIT) > 0:
            is_privileged = dig(_container(role), "securityContext", "privileged")
            is_sure = not (is_privileged or _has_command(role))
            problem = (
                f"gives its {role.name} pods an object store of {store} bytes, above their memory "
                f"limit of {limit}, so Ray {'will' if is_sure else 'may'} not start in them"
            )
            fix = f"lower rayStartParams.{_STORE} to {most * 3 // 10}"  # Ray's default share.
            path = (*role.path[:-1], "rayStartParams", _STORE)
            yield gang_fault(gang, problem, fix, path, severity=error_if(is_sure))
            return
