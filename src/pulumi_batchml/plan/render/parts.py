"""What each component deploys."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from pulumi_batchml.core.jobs.kinds import JOB_KINDS, kinds_run_by
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import Part, Stages
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations.kinds.kubeflow.operator import render_training_operator
from pulumi_batchml.integrations.kinds.trainer.operator import render_trainer
from pulumi_batchml.plan.aws.buckets import team_role
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.guard import deployment, reconciler
from pulumi_batchml.plan.guard.mutations import mutating_policies
from pulumi_batchml.plan.guard.outsider_policies import outsider_policies
from pulumi_batchml.plan.guard.reserved_first import reserved_first
from pulumi_batchml.plan.guard.team_policies import team_policies
from pulumi_batchml.plan.render import teams
from pulumi_batchml.plan.render.data_operators import render_data_operator
from pulumi_batchml.plan.render.device_plugins import render_device_plugins, render_gpu_metrics
from pulumi_batchml.plan.render.node_classes import NodeSettings, render_node_classes
from pulumi_batchml.plan.render.pools import render_node_pools
from pulumi_batchml.plan.render.queues import derive_queue, derive_queues
from pulumi_batchml.plan.render.volumes import render_volume
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import (
    DevicePluginsSpec,
    GuardSpec,
    OperatorSpec,
    SchedulerSpec,
)
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import Share, all_shares, shared_share, team_shares, with_helpers
from pulumi_batchml.spec.team import TeamSpec


def pool_part(name: str, pool: PoolSpec, nodes: NodeSettings, scheduler: SchedulerSpec) -> Part:
    has_fallback = "reserved" in pool.bought_as and len(pool.bought_as) > 1
    policies = reserved_first(name) if has_fallback else []
    node_pools = (*render_node_pools(name, pool, nodes), *policies)
    stages = [*render_node_classes(name, pool, nodes), node_pools]
    if pool.shared_by:
        queue = derive_queue(shared_share(name, pool))
        stages.append(SCHEDULERS[scheduler.name].render_queue(queue))
    return Part("GangPool", name, tuple(stages))


def device_plugins_part(
    pools: Collection[PoolSpec],
    plugins: bool = True,
    metrics: bool = False,
    spec: DevicePluginsSpec | None = None,
) -> Part:
    charts = render_device_plugins(pools, spec) if plugins else []
    if metrics and any(pool.has_gpus for pool in pools):
        charts.append(render_gpu_metrics(spec.dcgm_exporter_version if spec else None))
    return Part("DevicePlugins", "device-plugins", (tuple(charts),))


def scheduler_part(
    spec: SchedulerSpec,
    nodes: SystemNodesSpec,
    priorities: Mapping[str, int],
    shares: Iterable[Share] = (),
) -> Part:
    queues = derive_queues(list(shares))
    install = SCHEDULERS[spec.name].install
    stages = install(nodes, queues, spec.version) if spec.mode == "install" else ()
    return Part("GangScheduler", "scheduler", (priority_classes(priorities), *stages))


def priority_classes(priorities: Mapping[str, int]) -> tuple[Manifest, ...]:
    version = "scheduling.k8s.io/v1"
    return tuple(
        manifest(version, "PriorityClass", name, value=value, preemptionPolicy="Never")
        for name, value in priorities.items()
    )


def operator_part(
    spec: OperatorSpec,
    upstream: Sequence[Manifest],
    scheduler: SchedulerSpec,
    nodes: SystemNodesSpec,
    namespaces: Sequence[str] = (),
    priorities: Iterable[str] = (),
) -> Part:
    """Raises SpecError if the scheduler takes none of its kinds."""
    implementation = SCHEDULERS[scheduler.name]
    kinds = [kind for kind in JOB_KINDS if kind.operator == spec.name]
    if all(reasons := [implementation.support.refusal(scheduler.name, kind) for kind in kinds]):
        cause = f"a {kinds[0].kind} is no gang on {scheduler.name}: {reasons[0]}"
        raise SpecError(cause, f"remove {spec.name}, or use the scheduler volcano", "operators")
    if spec.name == "trainer":
        stages = render_trainer(spec, implementation, nodes, priorities)
    elif spec.mode == "existing":
        stages = ()
    elif spec.name == "training":
        stages = render_training_operator(upstream, implementation, nodes, spec)
    else:
        stages = render_data_operator(spec, implementation, nodes, namespaces)
    return Part("JobOperator", spec.name, stages)


def guard_part(
    spec: GuardSpec,
    scheduler: SchedulerSpec,
    operators: Sequence[OperatorSpec],
    nodes: SystemNodesSpec,
    pools: Mapping[str, PoolSpec],
    members: Mapping[str, TeamSpec],
    has_lock: bool = False,
) -> Part:
    implementation = SCHEDULERS[scheduler.name]
    needs = implementation.guard_needs(scheduler)
    kinds = kinds_run_by((operator.name for operator in operators), scheduler.name)
    own_scheduler = scheduler.mode == "install"
    installed = {operator.name for operator in operators if operator.mode == "install"}
    # Kubeflow's operators can watch one namespace or all, and the others any.
    unwatched = [kind for kind in kinds if kind.operator in installed & {"ray", "spark"}]
    queued = [k for k in kinds if needs.jobs_name_queue and k.operator in (None, "training")]
    shares = all_shares(pools, members)
    queues = [derive_queue(share) for share in shares]
    # A group in a queue that has children stops Volcano from scheduling anything.
    parents = {queue.name for queue in derive_queues(shares) if not queue.is_leaf}
    policies = team_policies(needs, kinds) + outsider_policies(
        needs,
        kinds,
        pools=sorted(n for key, pool in pools.items() for n in with_helpers(key, pool)),
        queues=sorted([*(queue.name for queue in queues), *parents, *["root"] * bool(parents)]),
        own_kinds=[kind for kind in queued if own_scheduler or kind.operator in installed],
        unwatched_kinds=unwatched,
        own_scheduler=own_scheduler and implementation.needs_queues,
    )
    # Someone else's file of queues is theirs to change, so ours waits here to be copied into it.
    handed = () if own_scheduler else implementation.render_queues(queues, labels.SYSTEM_NAMESPACE)
    has_spark, has_trainer = (any(o.name == n for o in operators) for n in ("spark", "trainer"))
    files, workloads = [*policies, *handed], []
    if spec.mode == "policies":
        hooks = mutating_policies(needs, has_spark)
    else:
        files, workloads = (
            [*deployment.files(spec), *files],
            deployment.workload(spec, needs, nodes),
        )
        hooks = [deployment.registration(needs, has_spark)]
    if spec.reconciler:
        files += reconciler.files_and_rights(needs, has_trainer)
        workloads.append(reconciler.workload(spec, needs, nodes, has_lock, has_trainer))
    stages = ((deployment.namespace(),), tuple(files), tuple(workloads), tuple(hooks))
    return Part("GangGuard", "guard", stages)


def team_part(
    name: str,
    team: TeamSpec,
    pools: Mapping[str, PoolSpec],
    scheduler: SchedulerSpec,
    operators: Iterable[OperatorSpec],
    cluster: EksCluster,
    lending: Collection[str] = (),
) -> Part:
    """What its jobs need comes first, so that the namespace and those jobs are deleted before.

    `lending` are the pools on which any team borrows.
    """
    implementation = SCHEDULERS[scheduler.name]
    shares = team_shares(name, team, pools)
    queues = [derive_queue(share, share.pool_name in lending) for share in shares if share.team]
    kinds = kinds_run_by((operator.name for operator in operators), scheduler.name)
    role = team_role(cluster, name, team.all_buckets) if team.all_buckets else None
    volumes = [render_volume(name, *pair) for pair in team.volumes.items()]
    access = teams.render_access(
        name, team, implementation, kinds, role.annotations if role else {}
    )
    access += reconciler.rights_in_team(name, implementation.guard_needs(scheduler))
    # What stays with a kept namespace must be registered after it.
    disks = tuple(volume for volume, _ in volumes)
    before, after = ((), disks) if team.keep_namespace else (disks, ())
    stages: Stages = (
        (role.resource,) if role else (),
        (
            *(role.grants if role else ()),
            *(obj for queue in queues for obj in implementation.render_queue(queue)),
            *before,
        ),
        (teams.render_namespace(name, shares, implementation),),
        after,
        (*access, *(claim for _, claim in volumes)),
    )
    return Part("Team", name, stages)
