"""Lifts the gate from gangs and looks after the pools' nodes. It can be killed at any moment."""

import argparse
import gc
import math
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

from pulumi_batchml.agent.reconciler.client import Client, RefusedError
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.gatekeeper import Gatekeeper
from pulumi_batchml.agent.reconciler.inbox import Inbox
from pulumi_batchml.agent.reconciler.jobs import kinds_in
from pulumi_batchml.agent.reconciler.lease import Lease
from pulumi_batchml.agent.reconciler.lock import Lock
from pulumi_batchml.agent.reconciler.log import METRICS, surviving
from pulumi_batchml.agent.reconciler.nodes import Nodes
from pulumi_batchml.agent.reconciler.probes import serve_probes
from pulumi_batchml.agent.reconciler.reserved import ReservedWaits
from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.agent.reconciler.stalls import Stalls, clear_retry_times
from pulumi_batchml.agent.reconciler.workers import Rank, Workers

PORT = 8080

_GC_THRESHOLD = 100_000  # By default, two thirds of the time to parse a list goes to the collector.
_BURST_SECONDS = 0.01
_HUNG_SECONDS = 300
_FINISHING_SECONDS = 5
_CATCHING_UP_SECONDS = 10


def main(agent: type[SchedulerAgent]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", required=True)
    parser.add_argument("--gate", action="store_true", help="pods wait for it at the gate")
    parser.add_argument("--lock", action="store_true", help="the platform has a lock")
    parser.add_argument("--job-kinds", type=kinds_in, default=[], help="to watch, as JSON")
    parser.add_argument("--interval", type=float, default=10, help="seconds between chores")
    parser.add_argument("--name", default=socket.gethostname(), help="this replica's")
    parser.add_argument("--lease-seconds", type=float, default=15)
    parser.add_argument("--address", default="", help="for probes and metrics")
    parser.add_argument("--port", type=int, default=PORT)
    parser.add_argument("--account", default="/var/run/secrets/kubernetes.io/serviceaccount")
    agent.add_flags(parser)
    options = parser.parse_args()
    gc.set_threshold(_GC_THRESHOLD, 2)
    Replica(agent.from_flags(options), options).run()


class Replica:
    """Each one watches. The one that holds the Lease also writes."""

    def __init__(self, scheduler: SchedulerAgent, options: argparse.Namespace) -> None:
        self._scheduler, self._options, self._inbox = scheduler, options, Inbox()
        account, seconds = Path(options.account), options.lease_seconds
        self._client = Client(account)
        # With its own client, so that it is not paused with the others' requests.
        self._lease = Lease(Client(account, seconds / 3), options.name, seconds, self._inbox.wake)
        self._client.may_write = self._lease.is_held
        self._cluster = Cluster(scheduler, options.job_kinds, options.gate, options.interval)
        self._gate = Gatekeeper(self._client, self._cluster, scheduler, self._inbox)
        self._chores = Workers(self._inbox, 2)
        self._nodes = Nodes(options.interval)
        self._stalls, self._reserved = Stalls(), ReservedWaits()
        self._lock = Lock()
        self._term, self._term_began = "", 0.0
        self._turned_at, self._tend_at, self._chores_at = time.monotonic(), 0.0, 0.0
        self._is_ending = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._end)  # A container's first process ignores it.
        probes = {
            "/healthz": lambda: time.monotonic() - self._turned_at < _HUNG_SECONDS,
            "/readyz": lambda: self._cluster.is_fresh,
        }
        serve_probes(self._options.address, self._options.port, probes)
        self._cluster.start(self._client, self._inbox)
        while not self._is_ending:
            self._turned_at, rest = time.monotonic(), 1.0
            with surviving("the main loop"):
                rest = self._turn()
            self._inbox.serve(rest)
            self._inbox.serve_for(_BURST_SECONDS)
        self._hand_over()

    def _turn(self) -> float:
        """How long there is nothing to do, unless something changes."""
        METRICS.set("leader", int(self._lease.is_held()))
        self._lease.pods_version = self._gate.lifts.last_version
        if not self._cluster.is_fresh:
            if not self._gate.lifts.under_way:  # The next leader must be told of their pods.
                self._lease.withdraw()
            return 1
        self._lease.contend()
        now, has_gate, leads = time.monotonic(), self._options.gate, self._leads()
        if is_second := now >= self._tend_at:
            self._tend_at = now + 1
        if not leads:
            if has_gate and is_second:
                self._gate.stand_by()
            return self._tend_at - now
        if has_gate:
            with surviving("opening groups"):
                self._gate.open_groups()
            if self._gate.seconds_to_decision() <= 0:
                with surviving("deciding"):
                    self._decide()
                    self._nodes.note(self._gate.decision, now)
            if is_second:
                self._gate.tend()
        if now >= self._chores_at or (is_second and self._nodes.is_urgent(now)):
            release = partial(self._nodes.release, self._client, self._cluster.view(), now)
            self._chores.attempt("nodes", Rank.CHORE, release)
        if now >= self._chores_at:
            self._chores_at = now + self._options.interval
            self._begin_chores()
        decision = self._gate.seconds_to_decision() if has_gate else math.inf
        return min(decision, min(self._tend_at, self._chores_at) - time.monotonic())

    def _decide(self) -> None:
        try:
            self._gate.decide(self._term)
        except RefusedError as error:
            if error.status == HTTPStatus.CONFLICT:  # Another leader may have claimed the notes.
                self._lease.doubt()
            raise

    def _leads(self) -> bool:
        """Not before it has seen the last leader's work."""
        if not self._lease.is_held():
            return False
        if self._term != self._lease.term:
            self._term, self._term_began = self._lease.term, time.monotonic()
            if self._options.gate:
                self._gate.stand_by()
        has_seen_all = self._cluster.pods.version >= self._lease.inherited_version
        return has_seen_all or time.monotonic() - self._term_began > _CATCHING_UP_SECONDS

    def _begin_chores(self) -> None:
        client, view, now = self._client, self._cluster.view(), time.time()
        chores: list[Callable[[], object]] = [
            partial(self._stalls.wake, client, view),
            partial(clear_retry_times, client, view),
            partial(self._reserved.keep, client, view, now),
            *(partial(work, client, view, now) for work in self._scheduler.passes(self._options)),
            *([partial(self._lock.serve, client, view)] if self._options.lock else []),
        ]
        for number, chore in enumerate(chores):
            self._chores.attempt(number, Rank.CHORE, chore)

    def _end(self, *_: object) -> None:
        self._is_ending = True
        self._inbox.wake()

    def _hand_over(self) -> None:
        until = time.monotonic() + _FINISHING_SECONDS
        while self._gate.lifts.under_way and time.monotonic() < until:
            self._inbox.serve(0.1)
        self._lease.pods_version = self._gate.lifts.last_version
        self._lease.release()
