"""The lock's part."""

from collections.abc import Iterator
from itertools import product

from pulumi_batchml.core.model.lock import Used
from pulumi_batchml.core.model.plan import Part
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.guard.lock import render_lock
from pulumi_batchml.plan.render.operators import known_operators
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.shares import team_shares, with_helpers


def lock_part(spec: PlatformSpec) -> Part:
    operators = [operator.name for operator in spec.operators]
    needs = SCHEDULERS[spec.scheduler.name].guard_needs(spec.scheduler, operators)
    stages = render_lock(
        _used(spec),
        [one for name, team in spec.teams.items() for one in team.all_namespaces(name)],
        spec.lock,
        pod_groups=needs.pod_groups if needs.jobs_name_queue else None,
        has_reconciler=spec.chosen_guard.reconciler,
    )
    return Part("Lock", "lock", stages)


def _used(spec: PlatformSpec) -> Iterator[Used]:
    """A line is stored in the cluster, and one that is spelt anew counts as removed. The
    controllers come last, from the scheduler on, which is how admission finds them."""
    for name, team in spec.teams.items():
        yield from (Used(f"team {name}", namespace) for namespace in team.all_namespaces(name))
    for key, pool in spec.pools.items():
        yield from (Used(f"pool {name}", pool=name) for name in with_helpers(key, pool))
    for name, team in spec.teams.items():
        for share in team_shares(name, team, spec.pools):
            places = product(team.all_namespaces(name), share.pools())
            yield from (Used(f"queue {share.queue}", *place) for place in places)
    yield from _controller(f"scheduler {spec.scheduler.name}", spec.scheduler.mode)
    for one in spec.operators:
        label = known_operators()[one.name].pod_label
        yield from _controller(f"operator {one.name}", one.mode, label)
    yield from _controller("Karpenter", spec.karpenter.mode)
    yield from _controller("device plugins", spec.device_plugins.mode)
    for name, pool in spec.pools.items():  # Like a controller, each is missed when its line goes.
        for zone in sorted(pool.zones) if pool.has_several_zones else ():
            yield Used(f"a zone of pool {name}", pool=name, label=zone)


def _controller(what: str, mode: str, label: str = "") -> Iterator[Used]:
    yield Used(what, label=label)
    if mode == "install":  # A change to `existing` uninstalls it.
        yield Used(f"the installed {what}", label=label)
