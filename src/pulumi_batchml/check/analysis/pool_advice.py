"""What to change in a pool or its node class, so that a pod gets a node."""

import functools
import math
import re
from collections.abc import Mapping, Sequence

from pulumi_batchml.check.analysis.machines import Machine
from pulumi_batchml.check.analysis.node_labels import (
    TYPE_KEYS,
    allowed_types,
    as_pool_spells,
)
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.catalog.instance_types import catalog
from pulumi_batchml.core.kube.placement import (
    INSTANCE_TYPE,
    Expression,
    PossibleLabels,
    can_match,
    label_text,
)
from pulumi_batchml.core.kube.quantity import GIB, UNIT
from pulumi_batchml.core.kube.resources import PODS, STORAGE

LEAVE_AUTO_MODE = (
    "use a pool with an EC2NodeClass and expireAfter: Never, since EKS Auto Mode keeps no node for "
    "more than 21 days"
)
_ROOMY_MAX_PODS = 10  # Beyond the DaemonSets in sight, since a cluster has others.
_USABLE_SHARE = 0.9  # The kubelet evicts pods from a disk that is fuller.


def meant_by(key: str, value: str) -> list[str]:
    """What a name of a type or a family stands for, if no instance type has it as it is written.

    Empty for any other, since it may only be newer than the catalog.
    """
    if key != INSTANCE_TYPE and not key.endswith("/instance-family"):
        return []
    known = catalog() if key == INSTANCE_TYPE else _families()
    if value in known:
        return []
    plain = value.lower().removeprefix("ml.")  # As SageMaker spells them.
    family, dot, size = plain.partition(".")
    if key != INSTANCE_TYPE:
        plain, dot = family, ""
    if plain in known:
        return [plain]
    # p6 for p6-b200, and failing that p4 for p4d. A size may be cut short, as in p5.48xl.
    end = r"\." + re.escape(size) + "[a-z]*" if dot else r"(\..+)?"
    for variant in (r"(-\w+)?", "[a-z]+" if family[-1:].isdigit() else ""):
        pattern = re.compile(re.escape(family) + variant + end)
        if found := list(filter(pattern.fullmatch, known)):
            return found
    return []


@functools.cache
def _families() -> Mapping[str, None]:
    return dict.fromkeys(name.partition(".")[0] for name in catalog())


def widening(pool: Pool, term: Sequence[Expression], unmet: Expression) -> tuple[str, str] | None:
    """Why the pool's requirements shut out a node that meets the term, and how to let it in."""
    options: list[PossibleLabels]
    if unmet["key"] in TYPE_KEYS:
        types = allowed_types(catalog().values(), term, pool.is_auto_mode)
        options = [labels for _, labels in types]
    else:
        named = unmet.get("values") if unmet.get("operator") == "In" else None
        options = [{unmet["key"]: frozenset([label_text(value)])} for value in named or ()]
    keys = TYPE_KEYS if unmet["key"] in TYPE_KEYS else {unmet["key"]}
    own = [one for one in pool.requirements if one["key"] in keys]
    found = []
    for wanted in options:
        bars = [one for one in own if not can_match(one, wanted)]
        values = wanted.get(bars[0]["key"]) if len(bars) == 1 else None
        if isinstance(values, frozenset) and bars[0].get("operator") == "In":
            found.append(_added(pool, bars[0], min(values)))
    return max(found, key=lambda pair: bool(pair[0]), default=None)


def _added(pool: Pool, requirement: Expression, value: str) -> tuple[str, str]:
    key = requirement["key"]
    where = f"{key} in {pool.entry.reference}"
    for written in map(label_text, requirement.get("values") or ()):
        if value in meant_by(key, written):
            why = f" (it allows {written}, which is the name of none)"
            return why, f"replace {written} with {value} under {where}"
    return "", f"add {value} to {where}"


def respelling(pool: Pool, key: str) -> str | None:
    """EKS Auto Mode has Karpenter's labels under another domain."""
    if (own := as_pool_spells(key, pool.is_auto_mode)) == key:
        return None
    return f"write {own} for {key}, as {'EKS Auto Mode' if pool.is_auto_mode else 'Karpenter'} does"


def selector_meant(pool: Pool, unmet: Expression) -> str | None:
    """For a pod that selects a name which no type has, where the pool has what it stands for."""
    key, values = unmet["key"], unmet.get("values") if unmet.get("operator") == "In" else None
    for written in map(label_text, values or ()):
        for meant in meant_by(key, written):
            if any(can_match({**unmet, "values": [meant]}, one.labels) for one in pool.machines):
                return f"select {meant} in place of {written}, which is the name of no type"
    return None


def larger_disk(pool: Pool, machine: Machine, needed: int) -> str | None:
    """How the node could have that much for a pod's scratch data. None: only as another type."""
    node_class = pool.node_class
    disks = node_class.disks
    is_bound = machine.type.nvme_gb or machine.capacity[STORAGE] < disks.root
    if disks.use_nvme and is_bound and not pool.is_auto_mode:
        return None
    if pool.is_ours:
        return f"raise pools.{pool.name}.disk"
    holder = node_class.entry.reference if node_class.entry else "the node class"
    short = needed - machine.room.get(STORAGE, 0)
    size = machine.capacity[STORAGE] + short / _USABLE_SHARE
    amount = f"{math.ceil(size / GIB / 10) * 10}Gi"
    if pool.is_auto_mode:
        return f"set ephemeralStorage.size to {amount} in {holder}"
    device = node_class.counted_device or "the root volume"
    fix = f"set the volumeSize of {device} to {amount} in the blockDeviceMappings of {holder}"
    if unused := node_class.unused_volume:
        fix += f" ({unused.device} holds no scratch data)"
    if machine.type.nvme_gb * 10**9 * UNIT >= size:
        fix += ", or set instanceStorePolicy: RAID0 there so that local NVMe counts"
    return fix


def more_pods(pool: Pool, machine: Machine) -> tuple[str, str]:
    """The kubelet's setting that bounds the node's pods, and how to make room for a job."""
    if pool.kubelet.max_pods != machine.capacity.get(PODS, 0) // UNIT:
        return "podsPerCore", "remove kubelet.podsPerCore"
    enough = len(pool.daemons_on(machine)) + _ROOMY_MAX_PODS
    return "maxPods", f"raise kubelet.maxPods to {enough}, or remove it"
