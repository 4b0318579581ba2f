"""When Karpenter may take a node, and which pods keep it from doing so."""

from pulumi_batchml.check.analysis.admission import PROTECT
from pulumi_batchml.check.analysis.pools import NODE, Pool
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, check_shape
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role

_RETIRED = ("karpenter.sh/do-not-evict", "cluster-autoscaler.kubernetes.io/safe-to-evict")
_READS_DURATIONS = (1, 12)


def repacks(pool: Pool) -> bool:
    if pool.is_static or pool.at("disruption", "consolidationPolicy") == "WhenEmpty":
        return False
    is_off = pool.at("disruption", "consolidateAfter") == "Never"
    return not (is_off or is_frozen(pool, "Underutilized") or _protects_nodes(pool))


def drifts(pool: Pool) -> bool:
    return not (is_frozen(pool, "Drifted") or _protects_nodes(pool))


def expiry_of(pool: Pool) -> str | None:
    age = pool.at(*NODE, "expireAfter") or ("336h" if pool.is_auto_mode else "720h")
    return None if age == "Never" else str(age)


def deadline_of(gang: Gang, role: Role) -> int | None:
    """The longest that one of its pods runs: by the job, the Job that it is in, or itself."""
    key = "activeDeadlineSeconds"
    around = (role.entry or gang.entry).at(*role.path[:-1], key)
    stated = map(known, (gang.deadline, around, role.pod_spec.get(key)))
    return min((seconds for seconds in stated if isinstance(seconds, int)), default=None)


def reprieve(pool: Pool, gang: Gang, role: Role, snapshot: Snapshot) -> float | None:
    """How long the role's pods may stay on a node that has expired. None: until they end."""
    if is_exposed(gang, role, snapshot):
        return 0
    period = pool.at(*NODE, "terminationGracePeriod")
    return seconds_in(period) if period else None


def outlasts(pool: Pool, gang: Gang, role: Role, snapshot: Snapshot) -> bool:
    """Whether its deadline lets it run for longer than even a new node would keep it."""
    deadline, age = deadline_of(gang, role), seconds_in(expiry_of(pool))
    if deadline is None or age is None or role.is_replaceable:
        return False
    more = reprieve(pool, gang, role, snapshot)
    return more is not None and deadline > age + more


def is_frozen(pool: Pool, reason: str) -> bool:
    """Whether a budget forbids disruption for that reason at all times."""
    return any(
        str(budget.get("nodes")) in ("0", "0%")
        and not budget.get("schedule")
        and reason in (budget.get("reasons") or [reason])
        for budget in pool.at("disruption", "budgets") or ()
    )


def is_exposed(gang: Gang, role: Role, snapshot: Snapshot) -> bool:
    """Whether Karpenter may evict the role's pods, and that ends the job."""
    if role.is_replaceable or mark_flaw(gang, role, snapshot) is None:
        return False
    return not is_protected(gang, role, snapshot)


def is_protected(gang: Gang, role: Role, snapshot: Snapshot) -> bool:
    """Whether admission marks its pods, or a PodDisruptionBudget lets none of them go."""
    return snapshot.admission.applies(PROTECT, gang.namespace) or any(
        gang.entry.shares_namespace(budget.namespace)
        and selects(budget.at("spec", "selector"), {**role.labels, **role.operator_labels})
        for budget in snapshot.once(_closed_budgets)
    )


def _closed_budgets(snapshot: Snapshot) -> list[Entry]:
    found = []
    for entry in snapshot.inventory.of(("policy", "PodDisruptionBudget")):
        with snapshot.inventory.reading(entry):
            selector = check_shape(entry.value, ("spec", "selector"), LABEL_SELECTOR)
            most, least = (str(entry.at("spec", key)) for key in ("maxUnavailable", "minAvailable"))
            if selector is not None and (most in ("0", "0%") or least == "100%"):
                found.append(entry)
    return found


def mark_flaw(gang: Gang, role: Role, snapshot: Snapshot) -> str | None:
    """What is wrong with the role's mark. None: nothing. Empty: it has none, and never meant to."""
    value = role.annotations.get(labels.DO_NOT_DISRUPT)
    if value == "true":
        return None
    if value is None:
        for key, protecting in zip(_RETIRED, ("true", "false"), strict=True):
            if str(role.annotations.get(key)).lower() == protecting and _is_meant_for_karpenter(
                key, snapshot
            ):
                return f"has {key}, which Karpenter does not read, so nothing protects it"
        if labels.DO_NOT_DISRUPT in role.labels or labels.DO_NOT_DISRUPT in gang.entry.annotations:
            return "has do-not-disrupt elsewhere than in its pods' annotations, which alone count"
        return ""
    if value == "false":
        return ""
    if not isinstance(value, str) or not (seconds := seconds_in(value)):
        return f"has do-not-disrupt: {value!r}, which protects nothing"
    if (
        version := snapshot.karpenter and snapshot.karpenter.version
    ) and version < _READS_DURATIONS:
        return f"has do-not-disrupt: {value}, and Karpenter reads durations only from 1.12"
    if gang.deadline and gang.deadline <= seconds:
        return None
    return f"is protected for only {value}, and the job has no shorter deadline"


def _is_meant_for_karpenter(retired_key: str, snapshot: Snapshot) -> bool:
    """Whether the annotation is surely not meant for another autoscaler."""
    return retired_key.startswith("karpenter.sh/") or bool(snapshot.pools)


def _protects_nodes(pool: Pool) -> bool:
    return bool(
        dig(pool.at("template", "metadata", "annotations"), labels.DO_NOT_DISRUPT) == "true"
    )
