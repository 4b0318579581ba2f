"""The pools, their nodes and the gang pods, as one pass sees them."""

from collections import defaultdict
from dataclasses import dataclass, field

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label, name_of
from pulumi_batchml.core.kube.resources import Resources, pod_requests
from pulumi_batchml.core.model import labels

KARPENTER = "/apis/karpenter.sh/v1"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass(frozen=True)
class Pod:
    """An unfinished pod of the gang scheduler."""

    namespace: str
    name: str
    gang: tuple[str, str]
    job: str
    owner: str
    """The job's uid, which a restart keeps."""
    pool: str
    labels: frozenset[str]
    node: str | None
    wants_node: bool
    """Whether it has none, and no gate holds it back."""
    is_ending: bool
    nominated: str
    missed_guard: bool
    """Whether its status was last written while the guard was down."""
    uid: str = ""
    created: str = ""
    size: Resources = field(default_factory=dict)
    priority: int = 0
    gates: tuple[str, ...] = ()
    group: str | None = None
    """The PodGroup that it names."""
    subgroup: str | None = None

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def status_path(self) -> str:
        return f"{self.path}/status"


class View:
    """Pods are read last, so that a node never looks free of a pod that it already had."""

    def __init__(self, client: Client, scheduler: SchedulerAgent) -> None:
        def ours(path: str) -> list[Manifest]:
            return list(client.list(path, labelSelector=labels.POOL))

        self.pools = {name_of(pool): pool for pool in ours(f"{KARPENTER}/nodepools")}
        self.claims = ours(f"{KARPENTER}/nodeclaims")
        self.nodes = {name_of(node): node for node in ours("/api/v1/nodes")}
        fields = f"spec.schedulerName={scheduler.name},{UNFINISHED}"
        listed = client.list("/api/v1/pods", fieldSelector=fields)
        self.pods = [
            read_pod(pod, scheduler)
            for pod in listed
            if dig(pod, "spec", "nodeSelector", labels.POOL)
        ]
        self._busy = {pod.node for pod in self.pods if pod.node}
        self.gangs: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in self.pods:
            self.gangs[pod.gang].append(pod)

    def seconds(self, pool: str, key: str) -> float | None:
        """One of the pool's settings."""
        return seconds_in(annotation(self.pools.get(pool, {}), key))

    def claims_of(self, pool: str) -> list[Manifest]:
        return [claim for claim in self.claims if label(claim, labels.POOL) == pool]

    def is_free(self, claim: Manifest) -> bool:
        return not is_going(claim) and dig(claim, "status", "nodeName") not in self._busy


def is_going(obj: Manifest) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def holds(obj: Manifest, condition: str) -> bool:
    conditions = dig(obj, "status", "conditions") or ()
    return any((one["type"], one["status"]) == (condition, "True") for one in conditions)


def read_pod(pod: Manifest, scheduler: SchedulerAgent) -> Pod:
    namespace, node = pod["metadata"]["namespace"], pod["spec"].get("nodeName")
    owner = dig(pod, "metadata", "ownerReferences", 0) or {"kind": "Pod", "name": name_of(pod)}
    job = f"{owner['kind']} {namespace}/{owner['name']}"
    return Pod(
        namespace=namespace,
        name=name_of(pod),
        gang=(namespace, scheduler.gang_of(pod) or job),
        job=job,
        owner=owner.get("uid") or job,
        pool=pod["spec"]["nodeSelector"][labels.POOL],
        labels=frozenset(pod["metadata"].get("labels") or ()),
        node=node,
        wants_node=not (node or pod["spec"].get("schedulingGates") or is_going(pod)),
        is_ending=is_going(pod),
        nominated=pod["status"].get("nominatedNodeName") or "",
        missed_guard=scheduler.missed_guard(pod),
        uid=pod["metadata"].get("uid", ""),
        created=pod["metadata"].get("creationTimestamp", ""),
        size=pod_requests(pod["spec"]),
        priority=pod["spec"].get("priority") or 0,
        gates=tuple(gate["name"] for gate in pod["spec"].get("schedulingGates") or ()),
        group=scheduler.group_of(pod),
        subgroup=scheduler.subgroup_of(pod),
    )
