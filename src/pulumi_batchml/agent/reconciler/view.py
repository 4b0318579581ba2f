"""The pools, their nodes, the gang pods and the jobs, as they were when a round of chores began."""

import functools
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pulumi_batchml.agent.gate import model, reading
from pulumi_batchml.agent.gate.stored import admission_in
from pulumi_batchml.agent.reconciler.cache import report_unreadable
from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label
from pulumi_batchml.core.kube.resources import MEMORY, PODS
from pulumi_batchml.core.model import labels

if TYPE_CHECKING:
    from pulumi_batchml.agent.reconciler.jobs import ListedJob

KARPENTER_API = "karpenter.sh/v1"
KARPENTER = f"/apis/{KARPENTER_API}"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

_UNREADABLE = "unreadable"
_WHOLE_NODE = dict.fromkeys((MEMORY, PODS), 2**62)  # No pod is charged more than a node.
_LONGEST_WAIT = 4096  # A member can write one too.


class Pod(NamedTuple):
    """A pod of the gang scheduler on one of the pools."""

    core: model.Pod
    """What the gate knows of it."""
    labels: frozenset[str] = frozenset()
    nominated: str = ""
    missed_guard: bool = False
    """Whether its status was last written while the guard was down."""
    waits: str | None = None
    """The reason to wait that is published on it."""

    @property
    def namespace(self) -> str:
        return self.core.namespace

    @property
    def pool(self) -> str:
        return self.core.shape.pool

    @property
    def node(self) -> str | None:
        return self.core.node

    @property
    def job(self) -> str:
        _, kind, name, _ = self.core.owner or ("", "Pod", self.core.name, "")
        return f"{kind} {self.core.namespace}/{name}"

    @property
    def owner(self) -> str:
        """The job's uid, which a restart keeps."""
        return self.core.owner[3] if self.core.owner else self.job

    @property
    def gang(self) -> tuple[str, str]:
        return self.core.namespace, self.core.group or self.owner

    @property
    def is_ending(self) -> bool:
        return self.core.gone_by is not None

    @property
    def wants_node(self) -> bool:
        """Whether it has none, and no gate holds it back."""
        return not (self.core.node or self.core.gates or self.is_ending)

    @property
    def path(self) -> str:
        return self.core.path

    @property
    def status_path(self) -> str:
        return f"{self.core.path}/status"


@dataclass(frozen=True)
class View:
    """Nothing in it changes, so any thread may read it."""

    pools: Mapping[str, Manifest]
    """The NodePools, by name."""
    claims: Sequence[Manifest]
    nodes: Mapping[str, Manifest]
    """By name. They and the claims have only the fields that `supply` keeps."""
    pods: Sequence[Pod]
    """The unfinished ones."""
    jobs: Sequence["ListedJob"] = ()
    stale_parts: frozenset[str] = frozenset()
    """Those, as the lock names them, of whose jobs some may be missing or out of date."""

    @functools.cached_property
    def gangs(self) -> Mapping[tuple[str, str], list[Pod]]:
        gangs = defaultdict(list)
        for pod in self.pods:
            gangs[pod.gang].append(pod)
        return gangs

    @functools.cached_property
    def unplaced(self) -> Sequence[Pod]:
        return [pod for pod in self.pods if not pod.core.node]

    @functools.cached_property
    def wanting_nodes(self) -> Sequence[Pod]:
        return [pod for pod in self.unplaced if pod.wants_node]

    @functools.cached_property
    def _busy(self) -> set[str]:
        return {pod.core.node for pod in self.pods if pod.core.node}

    def claims_of(self, pool: str) -> list[Manifest]:
        return [claim for claim in self.claims if label(claim, labels.POOL) == pool]

    def is_free(self, claim: Manifest) -> bool:
        return not is_going(claim) and dig(claim, "status", "nodeName") not in self._busy


def is_going(obj: Manifest) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def holds(obj: Manifest, condition: str) -> bool:
    conditions = dig(obj, "status", "conditions") or ()
    return any((one["type"], one["status"]) == (condition, "True") for one in conditions)


def read_pod(pod: Manifest, scheduler: SchedulerAgent) -> Pod | None:
    """None for one that is on none of the pools."""
    try:
        core, waits = reading.read_pod(pod, scheduler), annotation(pod, labels.WAITS)
        return core and Pod(
            core,
            _shared(frozenset(pod["metadata"].get("labels") or ())),
            sys.intern(dig(pod, "status", "nominatedNodeName") or ""),
            scheduler.missed_guard(pod),
            waits and waits[:_LONGEST_WAIT],
        )
    except Exception as error:
        report_unreadable("Pod", pod, error)
        return Pod(_at_worst(pod))


def _at_worst(pod: Manifest) -> model.Pod:
    """Past the gate it is charged a whole node, and at the gate it stays there."""
    metadata, spec = pod["metadata"], pod["spec"]
    is_gated = {"name": labels.QUOTA_GATE} in (spec.get("schedulingGates") or ())
    return model.Pod(
        metadata["namespace"],
        metadata["name"],
        metadata["uid"],
        reading.shape_of(spec["nodeSelector"][labels.POOL], _WHOLE_NODE),
        node=spec.get("nodeName"),
        phase=dig(pod, "status", "phase") or "Pending",
        gates=(labels.QUOTA_GATE, _UNREADABLE) if is_gated else (),
        admission=None if is_gated else admission_in(str(annotation(pod, labels.ADMITTED))),
    )


@functools.lru_cache(maxsize=1024)
def _shared(keys: frozenset[str]) -> frozenset[str]:
    return keys
