"""Deciding when something has changed, and applying the decision."""

import time
from dataclasses import replace
from functools import partial

from pulumi_batchml.agent.gate.actions import Decision, Evict
from pulumi_batchml.agent.gate.model import Gang, Key
from pulumi_batchml.agent.reconciler.client import CHANGED_MEANWHILE, Client, RefusedError
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.deciding import decide_safely
from pulumi_batchml.agent.reconciler.endings import Endings
from pulumi_batchml.agent.reconciler.events import Events
from pulumi_batchml.agent.reconciler.evictions import Evictions
from pulumi_batchml.agent.reconciler.held_nodes import hold_nodes
from pulumi_batchml.agent.reconciler.inbox import Inbox
from pulumi_batchml.agent.reconciler.lifts import MOST_AT_ONCE, Lifts
from pulumi_batchml.agent.reconciler.log import METRICS, surviving
from pulumi_batchml.agent.reconciler.notes import Notes
from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.agent.reconciler.waits import Waits
from pulumi_batchml.agent.reconciler.workers import Rank, Workers
from pulumi_batchml.core.kube.objects import Manifest

_WRITERS = 8
_LONGEST_REST = 60
_BUSY_REST = 5
"""While hundreds of pods are yet to be let in, a new decision would only slow that down."""
_RETRY_SECONDS = 1


class Gatekeeper:
    """The leader's work for the gate. All that it must not lose is on the pods and in the notes."""

    def __init__(
        self, client: Client, cluster: Cluster, scheduler: SchedulerAgent, inbox: Inbox
    ) -> None:
        self._client, self._cluster, self._scheduler = client, cluster, scheduler
        self._workers = workers = Workers(inbox, _WRITERS)
        self._events = events = Events(client, inbox)
        self.lifts = Lifts(client, cluster, scheduler, inbox, workers, events)
        self._evictions = Evictions(client, cluster, workers)
        self._endings = Endings(client, cluster, workers, events)
        self._waits = Waits(client, cluster, workers, events)
        self.decision = Decision()
        """The last one."""
        self._gangs: dict[Key, Gang] = {}
        self._notes: Notes | None = None
        self._due_at = self._rests_until = 0.0
        self._left_some_out = False

    def stand_by(self) -> None:
        """A standby sorts pods too, so that it knows of a gang that has lost them all."""
        self._notes, self._due_at, self.decision = None, 0, Decision()
        self._cluster.state(self._cluster.stored_notes, time.time())
        self._publish_use()

    def seconds_to_decision(self) -> float:
        now = time.monotonic()
        has_room = self.lifts.pods_under_way < MOST_AT_ONCE / 8
        is_news = self._cluster.has_changed or (self._left_some_out and has_room)
        self._due_at = min(self._due_at, now + self.lifts.back_off.next_end())
        rests_until = self._rests_until + (0 if has_room else _BUSY_REST)
        return max(now if is_news else self._due_at, rests_until) - now

    def decide(self, leader: str) -> None:
        began = time.monotonic()
        # In case this fails.
        self._due_at = self._rests_until = began + _RETRY_SECONDS
        notes = self._notes = self._notes or Notes(self._client, leader)
        now, cpu, retry = time.time(), time.thread_time(), self.lifts.back_off.next_end()
        state = self._cluster.state(notes.current, now)
        gangs, unlisted = self._cluster.stale.hold(self.lifts.without_failing(state.gangs))
        decision = decide_safely(replace(state, gangs=gangs), now)
        took = time.monotonic() - began
        METRICS.add("decisions_total")
        METRICS.add("decision_seconds_total", took)
        METRICS.add("decision_cpu_seconds_total", time.thread_time() - cpu)
        METRICS.set("last_decision_seconds", took)

        left_out = self._spare_those_under_way(decision, notes)
        self._notes = None
        notes.store(decision.notes)
        self._notes, self.decision, self._gangs = notes, decision, dict(state.gangs)
        self._left_some_out = not self.lifts.begin(decision.admits) or left_out
        for key, because in decision.restarts.items():
            METRICS.add("restarts_total")
            self._events.tell(self._gangs[key], "Restarting", because, is_warning=True)
        for evict in decision.evicts:
            if evict.is_new and evict.gang.key not in decision.restarts:
                self._announce(evict)
        self._evict()
        self._waits.take(decision.waits | unlisted | self.lifts.waits(), self._gangs)
        self._publish_use()
        # Under constant change, half of the time is left for watching and writing.
        self._rests_until = time.monotonic() + max(took, 0.02)
        self._due_at = began + min(decision.wake_at - now, retry + took, _LONGEST_REST)

    def open_groups(self) -> None:
        """Has the operators make the pods of waiting gangs, so that the gate can see them."""
        for uid, group in self._cluster.closed_groups.items():
            queue, version = group.closed or ("", "")
            if self._cluster.has_budget(group.namespace, queue):
                path = self._scheduler.group_path(group.namespace, group.name)
                patch = {"metadata": {"resourceVersion": version}, **self._scheduler.opening_patch}
                self._workers.attempt(("open", uid), Rank.GROUP, partial(self._open, path, patch))

    def tend(self) -> None:
        """Once a second."""
        self._workers.back_off.next_end()
        self._evict()
        with surviving("publishing waits"):
            self._waits.publish()

    def _open(self, path: str, patch: Manifest) -> bool:
        """By the answer, since someone's webhook may undo a patch that succeeds."""
        try:
            return not self._scheduler.queue_awaited_by(self._client.request("PATCH", path, patch))
        except RefusedError as error:
            if error.status not in CHANGED_MEANWHILE:
                raise
            return False

    def _spare_those_under_way(self, decision: Decision, notes: Notes) -> bool:
        """Their pods only count as let in, so nothing is noted of them. Whether any had to be."""
        is_changed = False
        for key in self.lifts.under_way:
            is_changed |= decision.notes.pop(key, None) != notes.current.get(key)
            if key in notes.current:
                decision.notes[key] = notes.current[key]
        decision.restarts = {
            key: why for key, why in decision.restarts.items() if key not in self.lifts.under_way
        }
        decision.evicts = [e for e in decision.evicts if e.gang.key not in self.lifts.under_way]
        decision.ends = [e for e in decision.ends if e.gang.key not in self.lifts.under_way]
        return is_changed

    def _evict(self) -> None:
        decision = self.decision
        if self._notes:  # Before its first decision, it cannot tell what is held or being ended.
            with surviving("holding nodes"):
                hold_nodes(self._client, self._cluster, self._workers, decision.held)
            with surviving("ending jobs"):
                self._endings.serve(decision.ends)
        with surviving("evicting"):
            self._evictions.serve(decision.evicts)
            self._evictions.hurry(decision.spent, decision.stranded)

    def _announce(self, evict: Evict) -> None:
        keeps_quota = self.decision.notes[evict.gang.key].kept is not None
        reason = "SentBack" if keeps_quota else "Evicted"
        METRICS.add("evictions_total", reason=reason)
        self._events.tell(evict.gang, reason, evict.because, is_warning=True)

    def _publish_use(self) -> None:
        use = self.decision.use
        METRICS.set_by("used_nodes", "queue", {name: one.nodes for name, one in use.items()})
        METRICS.set_by("borrowed_nodes", "queue", {name: one.borrowed for name, one in use.items()})
        METRICS.set_by("waiting_gangs", "queue", {name: one.waiting for name, one in use.items()})
