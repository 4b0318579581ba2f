"""Rules about a gang on its own, whatever the cluster."""

from collections.abc import Iterator

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.errors import nearest, suggest
from pulumi_batchml.kube.objects import KeyPath
from pulumi_batchml.kube.resources import GPU
from pulumi_batchml.model.gang import Gang
from pulumi_batchml.rules.finding import Fault, Severity
from pulumi_batchml.rules.rule import rule


def gang_fault(
    gang: Gang, problem: str, fix: str, path: KeyPath = (), related: tuple[str, ...] = ()
) -> Fault:
    return Fault(f"{gang.kind}/{gang.name}", problem, fix, gang.namespace, path, related)


@rule("gang-min-exceeds-replicas", Severity.ERROR)
def minimum_exceeds_replicas(snapshot: Snapshot) -> Iterator[Fault]:
    """The scheduler waits for the gang's minimum of pods, which must therefore exist."""
    for gang in snapshot.gangs:
        if gang.replicas == 0:
            yield gang_fault(gang, "has no pods", "give each role its replicas")
        elif gang.minimum > gang.replicas:
            yield gang_fault(
                gang,
                f"waits for {gang.minimum} pods but has {gang.replicas}, so it will stay Pending",
                f"lower minAvailable to {gang.replicas}, or remove it",
            )


@rule("gang-leader-exists", Severity.ERROR)
def leader_exists(snapshot: Snapshot) -> Iterator[Fault]:
    """Without its master task, Volcano's pytorch or mpi plugin tells no pod where its peers are."""
    for gang in snapshot.gangs:
        names = [role.name for role in gang.roles if role.replicas]
        if gang.framework and (leader := gang.framework.leader) and names and leader not in names:
            yield gang_fault(
                gang,
                f"uses the {gang.framework.name} plugin, which needs a task named {leader}, "
                f"but has {', '.join(names)}",
                f"rename a task, or give the plugin --master={nearest(leader, names) or names[0]}",
                ("spec", "plugins"),
            )


@rule("gang-workers-exist", Severity.ERROR)
def workers_exist(snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano's plugins know workers by their task's name, and leave any other without a rank."""
    for gang in snapshot.gangs:
        if (plugin := gang.framework) is None or plugin.followers is None:
            continue
        names = [role.name for role in gang.roles]
        others = [name for name in names if name != plugin.leader]
        if plugin.leader in names and others and plugin.followers not in others:
            yield gang_fault(
                gang,
                f"uses the {plugin.name} plugin, which takes only a task named {plugin.followers} "
                f"for workers, but has {', '.join(others)}",
                f"rename that task, or give the plugin --worker={others[0]}",
                ("spec", "plugins"),
            )


@rule("gang-min-partial", Severity.WARNING)
def partial_minimum(snapshot: Snapshot) -> Iterator[Fault]:
    """Ranks that start without the rest hold their nodes, and most frameworks only wait."""
    for gang in snapshot.gangs:
        if gang.minimum < gang.replicas and not gang.is_elastic:
            yield gang_fault(
                gang,
                f"starts with {gang.minimum} of its {gang.replicas} pods, and only those are "
                "checked against the quota",
                "remove minAvailable, unless the job can work without the others",
            )


@rule("gang-pod-launches-node", Severity.ERROR)
def launches_node(snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter launches nothing for a pod that names its node, or claims devices through DRA."""
    fixes = {"nodeName": "remove it", "resourceClaims": f"ask for {GPU} in resources instead"}
    for gang in snapshot.gangs:
        found = [(role, key) for role in gang.roles for key in fixes if role.pod_spec.get(key)]
        for role, key in found[:1]:
            problem = f"{role.name} has {key}, so no node will be launched for it"
            yield gang_fault(gang, problem, fixes[key], (*role.path, "spec", key))


@rule("gang-priority-exists", Severity.WARNING)
def priority_exists(snapshot: Snapshot) -> Iterator[Fault]:
    """A pod with an unknown priority class is refused, while its admitted gang holds the quota."""
    for gang in snapshot.gangs:
        named = {gang.priority_class, *(r.pod_spec.get("priorityClassName") for r in gang.roles)}
        for name in sorted(filter(None, named - snapshot.priority_classes)):
            yield gang_fault(
                gang,
                f"has the priority class {name}, which is not the platform's; unless the cluster "
                "has it, the gang will hold its quota and never start",
                suggest(name, sorted(snapshot.priority_classes)),
            )


@rule("gang-no-depends-on", Severity.ERROR)
def depends_on(snapshot: Snapshot) -> Iterator[Fault]:
    """A task with `dependsOn` gets its pods only once others run, and those wait for the gang."""
    for gang in snapshot.gangs:
        later = [role for role in gang.roles if role.starts_later and role.replicas]
        at_once = gang.replicas - sum(role.replicas for role in later)
        if later and at_once < gang.minimum <= gang.replicas:
            yield gang_fault(
                gang,
                f"waits for {gang.minimum} pods, but only {at_once} exist until task "
                f"{later[0].name} may start, so it will stay Pending",
                f"remove dependsOn from {later[0].name}",
                later[0].path[:-1],
            )
