"""What a scenario makes go wrong while the jobs start and run."""

from collections.abc import Sequence

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.kube.api import KubeApi
from pulumi_batchml.kube.objects import Manifest, dig, label, name_of
from pulumi_batchml.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.kube.resources import CPU, GPU
from pulumi_batchml.model import marks
from pulumi_batchml.rehearsal.fleet import Fleet, node_pool
from pulumi_batchml.rehearsal.report import Note, State, counted
from pulumi_batchml.rehearsal.run import Run, node_of
from pulumi_batchml.rehearsal.story import Story
from pulumi_batchml.sandbox.local_pods import is_ready
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.schedulers.registry import SCHEDULERS
from pulumi_batchml.spec.controllers import NAMESPACES
from pulumi_batchml.spec.pool import PoolSpec

SHORTAGE_SECONDS = 10

_ROLE_LABELS = ("training.kubeflow.org/replica-type", "volcano.sh/task-spec", "ray.io/node-type")


class Shortage:
    """EC2 has only some nodes for a pool, until a job has waited for more for a while.

    Fake machines never run out, so the pool's limit stands in. Karpenter then launches what it can
    and no more, as it does while it remembers EC2's refusal.
    """

    def __init__(self, api: KubeApi, story: Story, name: str, pool: PoolSpec, nodes: int) -> None:
        self._api, self._story, self.pool, self._nodes = api, story, name, nodes
        self._object = node_pool(api, name)
        machine = pool.machines[0]
        resource, each = (GPU, machine.gpus) if pool.has_gpus else (CPU, machine.vcpus)
        # A burst can overshoot the first limit, and nodes that still boot the second.
        self._limits = {"nodes": nodes, resource: nodes * each}
        self._usual = {key: dig(self._object, "spec", "limits", key) for key in self._limits}
        self._is_on = False
        self._felt_since: float | None = None
        self.was_felt = False

    def begin(self) -> None:
        lowered = {
            key: str(limit)
            for key, limit in self._limits.items()
            if self._usual[key] is None or limit * UNIT < parse_quantity(self._usual[key])
        }
        self._is_on = True
        self._api.patch(self._object, {"spec": {"limits": lowered}})

    def announce(self) -> None:
        self._story.tell(f"EC2 has only {counted(self._nodes, 'node')} for pool {self.pool}", True)

    def follow(self, fleet: Fleet, runs: Sequence[Run]) -> None:
        if not self._is_on:
            return
        pods = (pod for run in runs if run.is_waiting for pod in run.pods)
        if fleet.joined(self.pool) < self._nodes or not any(map(self._wants_node, pods)):
            self._felt_since = None
        elif self._felt_since is None:
            self._felt_since = self._story.now
        elif self._story.now - self._felt_since >= SHORTAGE_SECONDS:
            for run in runs:
                run.check_all_or_nothing(SHORTAGE_SECONDS / 2)
            self.was_felt = True
            self.lift()

    def lift(self) -> bool:
        """Whether it had still been on."""
        if was_on := self._is_on:
            self.end()
            self._story.tell(f"EC2 has nodes again for pool {self.pool}", True)
            self._story.progress()
        return was_on

    def end(self) -> None:
        if self._is_on:
            self._api.patch(self._object, {"spec": {"limits": self._usual}})
            self._is_on = False

    def _wants_node(self, pod: Manifest) -> bool:
        is_free = not (node_of(pod) or pod["spec"].get("schedulingGates"))
        return is_free and dig(pod, "spec", "nodeSelector", marks.POOL) == self.pool


class Restarts:
    """The scheduler loses its memory twice: as the first nodes are launched, and under a gang."""

    def __init__(self, cluster: Observer, story: Story, scheduler: str) -> None:
        self._cluster, self._story, self._name = cluster, story, scheduler
        self._is_early = True
        self._is_due = True
        self._old: set[str] = set()
        self.is_down = False
        self.back_at = 0.0

    @property
    def is_over(self) -> bool:
        return not (self._is_due or self.is_down)

    def follow(self, fleet: Fleet, runs: Sequence[Run]) -> None:
        if self.is_down:
            if any(is_ready(pod) and name_of(pod) not in self._old for pod in self._pods()):
                self.is_down, self.back_at = False, self._story.now
                self._story.tell(f"{self._name} is back")
                self._story.progress()
        elif self._is_due and any(run.state is State.RUNNING and run.is_settled for run in runs):
            self._is_due = self._is_early = False
            self._restart()
        elif self._is_early and not all(node.is_warm for node in fleet.results):
            self._is_early = False
            self._restart()

    def _restart(self) -> None:
        if not (pods := self._pods()):
            raise BatchmlError(f"the sandbox runs no {self._name}\n  fix: deploy this stack to it")
        self._old, self.is_down = set(map(name_of, pods)), True
        for pod in pods:
            self._cluster.api.delete(pod)
        self._story.tell(f"{self._name} restarts", True)

    def _pods(self) -> list[Manifest]:
        program = SCHEDULERS[self._name].pod_name.removesuffix("-scheduler")
        return [
            pod
            for pod in self._cluster.all_pods.all()
            if pod["metadata"]["namespace"] == NAMESPACES[self._name]
            and name_of(pod).startswith(f"{program}-scheduler-")
        ]


def is_spared(run: Run, story: Story) -> bool:
    """Whether the sandbox could not show how it recovers from a lost node."""
    if is_spark := run.job.kind.operator == "spark":
        text = "it lost no node: only a real driver replaces its executors"
        story.note(Note(run.result.id, text))
    return is_spark


def lose_node(victim: Run, runs: Sequence[Run], fleet: Fleet, story: Story) -> None:
    """A worker's node if it can. One that a spared job is on must wait until that has gone."""
    shielded = {node for run in runs if is_spared(run, story) for node in run.nodes}

    def others_on(node: str) -> int:
        pods = (pod for pod in victim.pods if node_of(pod) == node)
        return sum(all(label(pod, key) != "worker" for key in _ROLE_LABELS) for pod in pods)

    if node := min(sorted(victim.nodes - shielded), key=others_on, default=None):
        lost, hit = fleet.lose(node), [run for run in runs if node in run.nodes]
        story.tell(f"node {lost.name} dies under {', '.join(run.result.id for run in hit)}", True)
        for run in hit:
            run.lose(node)
