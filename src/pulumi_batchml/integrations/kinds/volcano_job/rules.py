"""Rules about Volcano's Job."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations.kinds.volcano_job import federation_rules

_PLUGINS = "Volcano 1.7 to 1.15.1"


@rule("gang-leader-exists", ERROR, gangs_of(None), _PLUGINS, is_self_contained=True)
def leader_exists(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Without its master task, Volcano's pytorch or mpi plugin tells no pod where its peers are.

    Fix: have a task of one pod with that name, or give the plugin --master.
    """
    if gang.framework and (leader := gang.framework.leader):
        names = [role.name for role in gang.active_roles]
        if names and leader not in names:
            # All pods of the master task would get the same rank.
            singles = [role.name for role in gang.active_roles if role.replicas == 1]
            fix = f"move one of its pods into a task named {leader}"
            if meant := nearest(leader, singles) or next(iter(singles), None):
                fix = f"rename the task {meant} to {leader}"
                if meant != gang.framework.followers:
                    fix += f", or give the plugin --master={meant}"
            yield gang_fault(
                gang,
                f"uses the {gang.framework.name} plugin, which needs a task named {leader}, "
                f"but has {', '.join(names)}",
                fix,
                ("spec", "plugins"),
            )


@rule("gang-workers-exist", ERROR, gangs_of(None), _PLUGINS, is_self_contained=True)
def workers_exist(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Volcano's plugins know workers by their task's name, and leave any other without a rank.

    Fix: rename the task, or give the plugin --worker.
    """
    if (plugin := gang.framework) is None or plugin.followers is None:
        return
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


PROVIDES = (
    After("gang-min-exceeds-replicas", leader_exists, workers_exist),
    HoldsFor("the ssh plugin of Volcano 1.15", "mpi-ssh-key-usable", "mpi-workers-run-sshd"),
    *federation_rules.PROVIDES,
)
