"""Rules about the nodes on which the platform's own controllers run."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.analysis.system_nodes import (
    NODE_GROUP,
    Shortage,
    SystemNodes,
    read_system_nodes,
)
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import OURS, rule
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.resources import PODS, describe


@dataclass(frozen=True)
class NodeGroup:
    """The managed node group of a cluster that is created here."""

    entry: Entry


def _node_groups(snapshot: Snapshot) -> list[NodeGroup]:
    return list(map(NodeGroup, snapshot.inventory.of(NODE_GROUP)))


@rule("controllers-fit-system-nodes", ERROR, _node_groups, OURS)
def controllers_fit(group: NodeGroup, snapshot: Snapshot) -> Iterator[Fault]:
    """Nothing adds system nodes, so a controller that does not fit stays Pending. Most also start a
    new pod before they end the old one, and an upgrade with no room for it is a warning.

    Fix: raise cluster.systemNodes.count, or give them a larger instanceType.
    """
    nodes = read_system_nodes(group.entry, snapshot.inventory)
    if (shortage := nodes.shortage) is None:
        return
    name, called = shortage.workload.name, f"{nodes.count} {nodes.machine.name}"
    if shortage.is_upgrade:
        problem = (
            f"{called} hold the controllers, but not the extra pod that an upgrade of {name} "
            f"starts first: {_lack(shortage)}, so that upgrade will time out"
        )
    else:
        problem = (
            f"{called} do not hold the controllers and EKS's add-ons. A pod of {name} is left "
            f"over: {_lack(shortage)}, so pulumi up will time out"
        )
    yield fault(group.entry, problem, _fix(nodes, name), severity=error_if(not shortage.is_upgrade))


def _lack(shortage: Shortage) -> str:
    if (resource := shortage.resource) is None:
        return "each of its pods needs a node of its own"
    if resource == PODS:
        return "the nodes have as many pods as they can"
    asked = describe(resource, shortage.workload.size[resource])
    return (
        f"it asks for {asked}, and a node has at most {describe(resource, shortage.most_free)} left"
    )


def _fix(nodes: SystemNodes, workload: str) -> str:
    count, machine = nodes.larger_count(), nodes.larger_type()
    ways = [f"cluster.systemNodes.count to {count}"] if count else []
    ways += [f"cluster.systemNodes.instanceType to {machine.name}"] if machine else []
    if not ways:
        return f"lower the requests or the replicas of {workload} in overrides"
    return f"set {', or '.join(ways)}"
