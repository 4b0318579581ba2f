"""The restarts, lost nodes and crashes that a scenario asks for."""

from collections.abc import Sequence

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, label, name_of
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.moved import serve_old_names
from pulumi_batchml.rehearsal.fleet import Fleet
from pulumi_batchml.rehearsal.job_pods import node_of
from pulumi_batchml.rehearsal.report import Fault, Note, State
from pulumi_batchml.rehearsal.run import Run
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox import execution, faults
from pulumi_batchml.sandbox.local_pods import is_ready
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.traits import traits_of
from pulumi_batchml.spec.controllers import NAMESPACES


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
    """Whether the sandbox could not show how it recovers from a lost node or a crash."""
    if cause := traits_of(run.job.manifest).why_it_cannot_recover:
        story.note(Note(run.result.id, f"it lost no node or rank: {cause}"))
    return bool(cause)


def lose_node(victim: Run, runs: Sequence[Run], fleet: Fleet, story: Story) -> None:
    """A worker's node if it can. One that a spared job is on must wait until that has gone."""
    shielded = {node for run in runs if is_spared(run, story) for node in run.nodes}

    def others_on(node: str) -> int:
        return sum(not _is_worker(pod, victim) for pod in victim.pods if node_of(pod) == node)

    if node := min(sorted(victim.nodes - shielded), key=others_on, default=None):
        lost, hit = fleet.lose(node), [run for run in runs if node in run.nodes]
        story.tell(f"node {lost.name} dies under {', '.join(run.result.id for run in hit)}", True)
        for run in hit:
            run.lose(node)


def crash_rank(victim: Run, api: KubeApi, home: SandboxHome, story: Story) -> None:
    """The last worker's if it can. A real process is killed."""
    if not victim.ranks:
        return
    pod = max(victim.ranks, key=lambda pod: (_is_worker(pod, victim), name_of(pod)))
    try:
        if victim.is_executed:
            execution.kill(home, pod["metadata"]["namespace"], name_of(pod))
        else:
            faults.crash(api, pod)
    except BatchmlError:  # It has just ended, which the next look shows.
        return
    story.tell(f"pod {name_of(pod)} of {victim.result.id} crashes", True)
    victim.suffer(Fault.CRASHED_RANK)


def _is_worker(pod: Manifest, run: Run) -> bool:
    role = traits_of(run.job.manifest).role_label
    return role is not None and label(pod, role) == "worker"


serve_old_names(__name__)
