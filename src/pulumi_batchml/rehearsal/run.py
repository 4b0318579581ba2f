"""One job in a rehearsal, from its submission until its last pod has gone."""

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import CPU, GPU, pod_requests, total
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.rehearsal.fleet import until
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.reasons import why_gone, why_waiting
from pulumi_batchml.rehearsal.report import JobResult, Outcome, Span, State, counted
from pulumi_batchml.rehearsal.standing import Standing
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox.observer import Observer

GRACE_SECONDS = 15
"""For pods beyond a gang's minimum to come, and for an operator to see that its job has ended."""

_SETTLING_SECONDS = 1


class Run:
    """`follow` looks at the cluster, and the other methods act on what it saw."""

    def __init__(self, job: Job, cluster: Observer, story: Story) -> None:
        self.job, self._cluster, self._story = job, cluster, story
        gang = job.gang
        self.result = JobResult(
            gang.kind, gang.name, job.team, job.share.queue, job.file, job.line, job.nodes
        )
        self.result.is_preemptible = job.gang.is_preemptible
        self.state: State | None = None
        """None before it is submitted, and once it has gone."""
        self.has_lost_node = False
        self.pods: list[Manifest] = []
        """Those that have not ended, placeholders included."""
        self._created: Manifest | None = None
        self._running: dict[str, Manifest] = {}
        self._lost: set[str] = set()
        self._evicted: set[str] = set()
        """The pods that ran when it was last evicted, until they have gone."""
        self._most_running = 0
        self._changed = 0.0
        self._is_deleted = False

    @property
    def nodes(self) -> set[str]:
        return set(filter(None, map(node_of, self.pods)))

    @property
    def steady_for(self) -> float:
        return self._story.now - self._changed

    @property
    def in_state_for(self) -> float:
        return self._story.now - self.result.states[-1].start

    @property
    def is_settled(self) -> bool:
        """Whether it runs with all the pods that it is going to get."""
        enough = _SETTLING_SECONDS if len(self._running) >= self.job.pods else GRACE_SECONDS
        return self.is_whole and self.steady_for >= enough

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.QUEUED, State.STARTING, State.RECOVERING, State.EVICTED)

    @property
    def holds_room(self) -> bool:
        """Whether others may be waiting for it."""
        return bool(self.nodes or (self._created and self._cluster.is_admitted(self._created)))

    @property
    def is_whole(self) -> bool:
        return len(self._running) >= max(self.job.gang.minimum, 1)

    @property
    def standing(self) -> Standing | None:
        if self.state is None:
            return None
        job, pool = self.job, self.job.share.pool_name
        resource = GPU if job.share.pool.has_gpus else CPU

        def is_on_pool(pod: Manifest) -> bool:
            return bool(dig(pod, "spec", "nodeSelector", labels.POOL) == pool)

        running = (pod_requests(pod["spec"]) for pod in filter(is_on_pool, self._running.values()))
        return Standing(
            self.result,
            job.share,
            self.state,
            least=job.gang.minimum_requests.get(resource, 0) / UNIT,
            amount=total(running).get(resource, 0) / UNIT,
            nodes=frozenset(filter(None, map(node_of, filter(is_on_pool, self.pods)))),
            is_whole=self.is_whole,
            priority=job.priority,
            grace=job.grace,
            survivors=len(self._evicted & self._running.keys()),
        )

    def submit(self) -> None:
        try:
            until(self._create, f"the webhooks to answer for {self.result.id}")
        except ApiError as error:
            if error.status == 0:
                raise
            self.result.states.append(Span(State.QUEUED, self._story.now, self._story.now))
            self._fail(Outcome.REJECTED, f"passed the checks, and was rejected: {error}")
        else:
            self._enter(State.QUEUED, "submitted")

    def follow(self) -> None:
        if self._created is None or self.state is None:
            return
        self.result.states[-1].end = self._story.now
        before = self._running
        self._look(self._created)
        if self.state is State.QUEUED and self.holds_room:
            self._enter(State.STARTING, "its turn has come")
        elif self.state is State.STARTING and not self.holds_room:
            self._enter(State.QUEUED, "sent back to wait")
        if self.state is State.STARTING and self.is_whole:
            self._enter(State.RUNNING, f"running, with {counted(len(self._running), 'pod')}")
        elif self.state is State.RECOVERING and self.is_settled:
            self._enter(State.RUNNING, f"running again, with {counted(len(self._running), 'pod')}")
        elif self.state is State.RUNNING and (gone := before.keys() - self._running.keys()):
            if self.job.gang.is_preemptible:
                self._evicted, self._most_running = set(before), 0
                self._enter(State.EVICTED)
            else:
                self._fail(Outcome.EVICTED, why_gone(self._cluster.api, before[min(gone)]))
                self._end()
        elif self.state is State.EVICTED:
            self._await_eviction(self._created)
        elif self.state is State.ENDING:
            self._wind_up(self._created)

    def finish(self) -> None:
        """Lets its program exit with 0."""
        if self.job.kind.is_lasting:
            self._end("deleted, since it would run for ever")
        else:
            self._enter(State.ENDING, "finished")

    def lose(self, node: str) -> None:
        """Ends its pods there as Kubernetes would, but without that minute of delay."""
        for pod in [pod for pod in self.pods if node_of(pod) == node]:
            self._lost.add(pod["metadata"]["uid"])
            self._cluster.orphan(pod)
        self.has_lost_node, self._changed = True, self._story.now
        if self.state is State.RUNNING:
            self._enter(State.RECOVERING)

    def check_all_or_nothing(self, for_seconds: float) -> None:
        is_split = 0 < len(self._running) < self.job.gang.minimum and not self.job.gang.runs_short
        is_stuck = self.steady_for >= for_seconds and not all(map(node_of, self.pods))
        if self.state is State.STARTING and is_split and is_stuck:
            self._fail(Outcome.STARTED_IN_PART, f"ran with {self._share()} while EC2 had no more")

    def give_up(self) -> None:
        assert self._created
        reason = f"with {self._share()}: {why_waiting(self._cluster, self._created)}"
        if self.state is State.RECOVERING:
            self._fail(Outcome.NEVER_RECOVERED, f"lost a node and stayed {reason}")
        elif self.result.evictions:
            self._fail(Outcome.NEVER_RECOVERED, f"was evicted and stayed {reason}")
        else:
            self._fail(Outcome.NEVER_STARTED, f"never started, and stayed {reason}")
        self._end()

    def remove(self) -> bool:
        """Deletes the job and all that it made. Whether all has gone."""
        if self._created is None:
            return True
        if not self._is_deleted:
            self._cluster.api.delete(self._created)
            self._is_deleted = True
        # The garbage collector can take half a minute to learn of a new kind.
        left = self._cluster.owned_by(self._created)
        for obj in left:
            self._cluster.api.delete(obj)
        return not left

    def _create(self) -> bool:
        try:
            self._created = self._cluster.api.create(self.job.manifest)
        except ApiError as error:
            if error.status == 409:
                raise BatchmlError(f"{error}\n  fix: delete it from the sandbox") from None
            if error.status < 500:
                raise
            return False
        self.result.name = name_of(self._created)
        return True

    def _look(self, job: Manifest) -> None:
        own = [pod for pod in self._cluster.pods(job) if self._is_alive(pod)]
        self.pods = own + [pod for pod in self._cluster.placeholders(job) if self._is_alive(pod)]
        running = {
            pod["metadata"]["uid"]: pod for pod in own if pod["status"]["phase"] == "Running"
        }
        if running.keys() != self._running.keys() and self.state is not State.ENDING:
            self._changed = self._story.now
        if len(running) > self._most_running:
            self._most_running = len(running)
            self._story.progress()
        self._running = running

    def _is_alive(self, pod: Manifest) -> bool:
        is_going = pod["metadata"]["uid"] in self._lost or dig(pod, "metadata", "deletionTimestamp")
        return pod["status"]["phase"] in ("Pending", "Running") and not is_going

    def _await_eviction(self, job: Manifest) -> None:
        self._evicted &= {pod["metadata"]["uid"] for pod in self._cluster.pods(job)}
        if self.result.outcome in (Outcome.EVICTED, Outcome.EVICTED_IN_PART):
            self._end()
        elif not self._evicted:
            self._enter(State.QUEUED, "waits to run again")

    def _wind_up(self, job: Manifest) -> None:
        is_overdue = self.in_state_for > GRACE_SECONDS
        if not (self._is_deleted or is_overdue or self._cluster.has_succeeded(job)):
            self._cluster.finish(job)
        elif self.remove():
            self.state, self.pods = None, []
            self._story.progress()

    def _end(self, text: str | None = None) -> None:
        self._enter(State.ENDING, text)
        self.remove()

    def _enter(self, state: State, text: str | None = None) -> None:
        self.state = state
        self.result.states.append(Span(state, self._story.now, self._story.now))
        self._story.progress()
        if text:
            self._story.tell(f"{self.result.id}: {text}")

    def _fail(self, outcome: Outcome, problem: str) -> None:
        self.result.fail(outcome, problem)
        self._story.tell(f"{self.result.id}: {outcome}")

    def _share(self) -> str:
        return f"{len(self._running)} of {counted(self.job.gang.minimum, 'pod')} running"


def node_of(pod: Manifest) -> str | None:
    name: str | None = pod["spec"].get("nodeName")
    return name
