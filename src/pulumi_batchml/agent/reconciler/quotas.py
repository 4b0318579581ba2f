"""Letting whole gangs through the quota gate, where the scheduler cannot hold them to a quota.

Neither the scheduler nor Karpenter sees a pod at a gate, so a gang that waits buys no node.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.gangs import Gang, Key, gangs_of, size_of
from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.agent.reconciler.view import Pod, View
from pulumi_batchml.core.kube.objects import Manifest, annotation, name_of, timestamp
from pulumi_batchml.core.kube.resources import Resources, exceeded, largest, parse_resources, total
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError

KEPT_SECONDS = 120
"""How long a gang that has lost pods keeps their quota, for its operator to make them again."""


class QuotaGate:
    """A restart forgets only the quota that was kept for lost pods."""

    def __init__(self, groups_api: str, scheduler: SchedulerAgent, nudges: bool) -> None:
        self._api, self._scheduler, self._nudges = groups_api, scheduler, nudges
        self._queues: dict[str, Queue] = defaultdict(Queue)

    def serve(self, client: Client, view: View, now: float) -> None:
        teams = {
            name_of(team): team
            for team in client.list("/api/v1/namespaces", labelSelector=labels.TEAM)
        }
        groups = {
            (group["metadata"]["namespace"], name_of(group)): group
            for group in client.list(f"/apis/{self._api}/podgroups")
        }
        members: dict[str, list[Pod]] = defaultdict(list)
        for pod in view.pods:
            if queue := annotation(teams.get(pod.namespace, {}), labels.QUEUE_FOR_POOL + pod.pool):
                members[queue].append(pod)
        for name, pods in members.items():
            gangs = list(gangs_of(pods, groups, self._scheduler))
            ceiling = budget_of(teams[pods[0].namespace], name)
            for pod in self._queues[name].let_through(gangs, ceiling, now):
                # The uid, since the next pod of this name would be another gang's.
                patch = {"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": None}}
                client.patch(pod.path, patch, f"let into {name}")
            for gang in gangs if self._nudges else ():
                if gang.key in groups and any(pod.wants_node for pod in gang.pods):
                    self._nudge(client, gang.key)

    def _nudge(self, client: Client, group: Key) -> None:
        """For a scheduler that retries a gang when its group changes, and not when a node joins."""
        path = f"/apis/{self._api}/namespaces/{group[0]}/podgroups/{group[1]}"
        client.patch(path, {"metadata": {"annotations": {labels.NUDGED: timestamp()}}}, "")


class Queue:
    """Gangs start in strict turn, so that a stream of small ones cannot starve a large one."""

    def __init__(self) -> None:
        self._when_whole: Mapping[Key, tuple[Resources, float]] = {}

    def let_through(self, gangs: Sequence[Gang], ceiling: Resources, now: float) -> Iterator[Pod]:
        charged = self._charges(gangs, now)
        used = total(charged.values())

        def admit(gang: Gang, pods: Sequence[Pod]) -> bool:
            nonlocal used
            own = size_of([*gang.let_in, *pods])
            more = {name: n - charged[gang.key].get(name, 0) for name, n in own.items()}
            more = {name: n for name, n in more.items() if n > 0}
            # Only what it adds: a running gang gets a pod back even if its quota was lowered.
            if more.keys() & exceeded(total([used, more]), ceiling):
                return False
            used, charged[gang.key] = total([used, more]), total([charged[gang.key], more])
            gang.let_in.extend(pods)
            return True

        # A gang that is partly in comes first, or it would hold its nodes for nothing.
        in_turn = sorted(gangs, key=lambda gang: (not gang.let_in, gang.turn))
        is_blocked = False
        for gang in in_turn:
            if not gang.lacking or (is_blocked and not gang.let_in):
                continue
            if admit(gang, gang.lacking):
                yield from gang.lacking
            elif not exceeded(size_of([*gang.let_in, *gang.lacking]), ceiling):
                is_blocked = True
        for gang in () if is_blocked else in_turn:
            inside = {pod.name for pod in gang.let_in}
            if gang.lacking is not None and inside >= {pod.name for pod in gang.lacking}:
                spare = [pod for pod in gang.held if pod.name not in inside]
                yield from (pod for pod in spare if admit(gang, [pod]))

    def _charges(self, gangs: Sequence[Gang], now: float) -> dict[Key, Resources]:
        earlier, whole, charged = self._when_whole, {}, {}
        for gang in gangs:
            charged[gang.key] = size_of(gang.let_in)
            if gang.let_in and gang.lacking == []:
                whole[gang.key] = (charged[gang.key], now)
            elif gang.key in earlier and now - earlier[gang.key][1] < KEPT_SECONDS:
                whole[gang.key] = earlier[gang.key]
                charged[gang.key] = largest([charged[gang.key], earlier[gang.key][0]])
        self._when_whole = whole
        return charged


def budget_of(namespace: Manifest, queue: str) -> Resources:
    """Nothing for one that cannot be read, so that the other queues are still served."""
    try:
        return parse_resources(json.loads(annotation(namespace, labels.BUDGET + queue))["ceiling"])
    except (TypeError, ValueError, KeyError, AttributeError, InputError):
        return {}
