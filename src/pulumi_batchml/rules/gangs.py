"""Rules about a gang on its own, whatever the cluster."""

from collections.abc import Iterator

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.errors import nearest
from pulumi_batchml.kube.objects import KeyPath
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
