"""Rules about which of a gang's own pods may, or must, be near each other."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, worst_among
from pulumi_batchml.core.kube.placement import HOSTNAME, ZONE, own_terms, selects
from pulumi_batchml.core.kube.resources import times


@rule("gang-pods-can-coexist", ERROR, fits, KUBERNETES, decides_fit=True)
def can_coexist(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Required affinity can hold a role's pods to one node that is too small, and required
    anti-affinity or spread can ask for more zones than its pools reach. A pool that lists `zones`
    gives each gang one of them, on which its roles must agree.

    Fix: make the constraint a preference, or give the pool more zones or larger nodes.
    """

    def judge(one: RoleFit) -> Fault | None:
        if not (found := _conflict(one)):
            return None
        key, problem = found
        is_certain = Complete.PLATFORM in snapshot.complete or one.placement.is_confined
        return gang_fault(
            fit.gang,
            f"the {one.role.minimum} {one.role.name} pods {problem}, so some will stay Pending",
            f"make that a preference, or remove it from {key}",
            ("spec", key),
            (pool.entry for pool in one.machines),
            error_if(is_certain and not fit.gang.runs_short),
            one.role,
        )

    if snapshot.pools:
        yield from worst_among(fit.roles, judge)
        yield from _in_different_zones(fit)


def _in_different_zones(fit: GangFit) -> Iterator[Fault]:
    """The gate gives all of a gang one zone."""
    landings = [(one, pool) for one in fit.roles for pool in one.landing_pools if pool.gate_zones]
    allowed = [one.placement.zones(pool) or pool.gate_zones for one, pool in landings]
    if allowed and not frozenset.intersection(*allowed):
        _, pool = landings[0]
        problem = f"its roles select different zones, and pool {pool.name} gives a gang only one"
        fix = f"remove their selectors for {ZONE}, or make them agree"
        yield gang_fault(fit.gang, problem, fix, related=[pool.entry], severity=ERROR)


def _conflict(one: RoleFit) -> tuple[str, str] | None:
    """The key of the pod that cannot be met, and why."""
    role, pod = one.role, one.role.pod_spec
    constraints = pod.get("topologySpreadConstraints")
    if not (pod.get("affinity") or constraints) or role.minimum < 2 or not one.machines or one.gap:
        return None
    labels = {**role.labels, **role.operator_labels}
    together = times(one.size, role.minimum)
    is_held = any(pool.index.holding(together, choice) for pool, choice in one.machines.items())
    if not is_held and HOSTNAME in own_terms(pod, "podAffinity", labels):
        return "affinity", "must share one node, and none holds them all"
    reached = [one.placement.zones(pool) for pool in one.machines]
    if None in reached:
        return None
    is_kept_together = all(pool.gate_zones for pool in one.machines)
    zones = 1 if is_kept_together else len(frozenset().union(*filter(None, reached)))
    if role.minimum > zones and ZONE in own_terms(pod, "podAntiAffinity", labels):
        return "affinity", f"must each have a zone, and its pools reach {zones}"
    for spread in constraints or ():
        selector = spread.get("labelSelector")
        if (spread.get("topologyKey"), spread.get("whenUnsatisfiable")) != (ZONE, "DoNotSchedule"):
            continue
        # With too few zones, the emptiest is taken to hold no pod.
        is_short = zones < (spread.get("minDomains") or 1) and role.minimum > zones * (
            spread.get("maxSkew") or 1
        )
        if is_short and selector is not None and selects(selector, labels):
            problem = f"must spread over {spread['minDomains']} zones, and its pools reach {zones}"
            return "topologySpreadConstraints", problem
    return None
