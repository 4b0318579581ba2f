"""Running jobs on a platform that is deployed in a sandbox."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.rehearsal.adapt import adapted
from pulumi_batchml.rehearsal.execution import ExecutedRun, begin_executing, check_executable
from pulumi_batchml.rehearsal.fleet import Fleet, until
from pulumi_batchml.rehearsal.injections import Restarts, crash_rank, is_spared, lose_node
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.report import Event, Fault, Note, Report, State
from pulumi_batchml.rehearsal.run import GRACE_SECONDS, Run
from pulumi_batchml.rehearsal.scenario import Scenario, every_pool
from pulumi_batchml.rehearsal.sharing import Sharing
from pulumi_batchml.rehearsal.shortage import Ec2Limit, PoolLimit, Shortage
from pulumi_batchml.rehearsal.stand_ins import StandIns
from pulumi_batchml.rehearsal.terms import terms_of
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.rehearsal.verdict import judge, merged
from pulumi_batchml.sandbox.aws.account import LocalAccount
from pulumi_batchml.sandbox.lifecycle import require_running
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.shares import all_shares

_TICK_SECONDS = 0.2


def rehearse(
    home: SandboxHome,
    spec: PlatformSpec,
    jobs: Sequence[Job],
    scenario: Scenario | None = None,
    listener: Callable[[Event], None] = lambda _: None,
    *,
    tidy: bool = True,
) -> Report:
    """The sandbox must run the platform of `spec`, and no other job. Its nodes count as warm.

    With `tidy` it is left as it was found, ready for the next rehearsal.
    """
    scenario = scenario or Scenario()
    scenario.check(spec)
    check_executable(jobs if scenario.execute else ())
    require_running(home)
    on_aws = LocalAccount.of(home) is not None
    story, jobs = Story(listener), [adapted(job, spec, on_aws) for job in jobs]
    for note in (note for job in jobs for note in job.notes):
        story.note(note)
    batches = [[job] for job in jobs] if scenario.one_at_a_time else [jobs]
    rounds = []
    with closing(Observer(KubeApi(home.kubeconfig))) as cluster:
        for batch in batches:
            rounds.append(one := _Round(home, spec, batch, scenario, cluster, story))
            with ExitStack() as afterwards:
                if tidy:
                    afterwards.callback(one.clear)
                one.play()
            if not tidy and batch is not batches[-1]:
                one.clear()
    for pool in scenario.ec2_capacity:
        if not any(s.was_felt for one in rounds for s in one.shortages if s.pool == pool):
            story.note(Note("--ec2-capacity", f"no job had to wait for a node of pool {pool}"))
    pools = [
        pool
        for one in rounds
        for pool in judge([run.result for run in one.runs], one.fleet.results)
    ]
    return Report(
        scenario,
        jobs=[run.result for one in rounds for run in one.runs],
        pools=merged(pools),
        nodes=[node for one in rounds for node in one.fleet.results],
        events=story.events,
        notes=story.notes,
    )


class _Round:
    """Jobs that are submitted together."""

    def __init__(
        self,
        home: SandboxHome,
        spec: PlatformSpec,
        jobs: Sequence[Job],
        scenario: Scenario,
        cluster: Observer,
        story: Story,
    ) -> None:
        self._home, self._scenario, self._api, self._story = home, scenario, cluster.api, story
        account, pools = LocalAccount.of(home), every_pool(spec)
        self.fleet = Fleet(cluster, story, account)
        kind = ExecutedRun if scenario.execute else Run
        self.runs = [
            kind(job, cluster, story, terms_of(job, spec), scenario.fail_pull) for job in jobs
        ]
        self._tell_logs = begin_executing(home, story) if scenario.execute else lambda: None
        wanted = {Fault.LOST_NODE: scenario.lose_node, Fault.CRASHED_RANK: scenario.crash_rank}
        self._faults = [fault for fault, is_wanted in wanted.items() if is_wanted]

        def limit(name: str) -> Ec2Limit | PoolLimit:
            api = cluster.api
            return Ec2Limit(api, account, name) if account else PoolLimit(api, name, pools[name])

        self.shortages = [
            Shortage(story, name, nodes, limit(name))
            for name, nodes in scenario.ec2_capacity.items()
        ]
        is_wanted = scenario.restart_scheduler
        self._restarts = Restarts(cluster, story, spec.scheduler.name) if is_wanted else None
        self._stand_ins = StandIns(cluster.api, home, story)
        notice = {name: seconds_in(one.reclaim_after) or 0 for name, one in spec.pools.items()}
        self._sharing = Sharing(all_shares(spec.pools, spec.teams), notice, story)
        self._unsent = list(self.runs)

    def play(self) -> None:
        self._begin()
        while self._unsent or any(run.state for run in self.runs):
            time.sleep(_TICK_SECONDS)
            require_running(self._home)  # Its end would otherwise look like a stall.
            self._look()
            self._inject()
            self._finish()
            self._submit()
            if self._is_stalled():
                self._give_up()
        self._tell_logs()
        for run in self.runs:
            if not run.result.problem and (fault := self._fault_due(run)):
                text = f"it ended before it had {fault.phrase}: shorten --run-for"
                self._story.note(Note(run.result.id, text))

    def clear(self) -> None:
        for shortage in self.shortages:
            shortage.end()
        until(lambda: not [run for run in self.runs if not run.remove()], "the jobs to go")
        self._stand_ins.remove()
        self.fleet.clear()

    def _begin(self) -> None:
        for run in self.runs:
            try:
                self._stand_ins.make_for(run.job)
            except ApiError as error:
                run.reject(error)
                self._unsent.remove(run)
        self.fleet.warm(self._scenario.warm_nodes)
        for shortage in self.shortages:
            shortage.begin()
        self._look()
        for shortage in self.shortages:
            shortage.announce()
        self._submit()

    def _submit(self) -> None:
        """Preemptible jobs get a start, so that the others find their quota lent."""
        due = [run for run in self._unsent if run.job.gang.is_preemptible]
        if not due and self._have_borrowed():
            due = self._unsent
        self._unsent = [run for run in self._unsent if run not in due]
        for run in due:
            run.submit()

    def _have_borrowed(self) -> bool:
        present = [run for run in self.runs if run.state]
        let_in = [run for run in present if run.state is not State.QUEUED]
        is_calm = all(self._is_ready(run) and not self._fault_due(run) for run in let_in)
        return is_calm and bool(let_in or not present)

    def _look(self) -> None:
        self._story.tick()
        self._tell_logs()
        occupants = defaultdict(list)
        for run in self.runs:
            run.follow()
            for node in run.nodes:
                occupants[node].append(run.result.id)
        self.fleet.follow(occupants)
        self._sharing.follow([standing for run in self.runs if (standing := run.standing)])

    def _inject(self) -> None:
        for shortage in self.shortages:
            shortage.follow(self.fleet, self.runs)
        if self._restarts:
            self._restarts.follow(self.fleet, self.runs)
        for run in self.runs:
            fault = self._fault_due(run) if self._is_ready(run) else None
            if fault is Fault.LOST_NODE:
                lose_node(run, self.runs, self.fleet, self._story)
            elif fault is Fault.CRASHED_RANK:
                crash_rank(run, self._api, self._home, self._story)

    def _finish(self) -> None:
        calm_for = self._story.now - (self._restarts.back_at if self._restarts else 0)
        for run in filter(self._is_ready, self.runs):
            has_run = min(run.steady_for, run.in_state_for, calm_for) >= self._scenario.run_for
            is_awaited = self._unsent or run.result.id in self._sharing.awaited
            if has_run and not (run.is_executed or is_awaited or self._fault_due(run)):
                run.finish()

    def _is_ready(self, run: Run) -> bool:
        """For what comes next: a fault, or its end. A real program first gets some work done."""
        is_calm = self._restarts is None or self._restarts.is_over
        is_early = run.is_executed and run.steady_for < self._scenario.run_for
        return run.state is State.RUNNING and run.is_settled and is_calm and not is_early

    def _fault_due(self, run: Run) -> Fault | None:
        fault = next((fault for fault in self._faults if fault not in run.faults), None)
        return None if fault is None or is_spared(run, self._story) else fault

    def _is_stalled(self) -> bool:
        """A job that waits behind one that runs has not stalled, however long that takes."""
        is_down = self._restarts is not None and self._restarts.is_down
        if not is_down and any(map(self._will_move, self.runs)):
            self._story.progress()
        return self._story.now - self._story.progressed > self._scenario.timeout

    def _will_move(self, run: Run) -> bool:
        """Whether only the clock stands between it and its next state."""
        if run.state is State.STARTING:
            return run.awaits_deadline
        if run.state is State.RUNNING:
            return run.is_executed or not (
                self._is_ready(run) and (self._unsent or self._fault_due(run))
            )
        if run.state is State.RECOVERING and not (run.is_whole or run.is_stopping):
            return False
        is_passing = run.state in (State.RECOVERING, State.EVICTED, State.ENDING)
        return is_passing and run.in_state_for < run.job.grace + 2 * GRACE_SECONDS

    def _give_up(self) -> None:
        # The promise assumes that EC2 has the nodes, so no job is judged while it has not.
        if [shortage for shortage in self.shortages if shortage.lift()]:
            return
        waiting = [run for run in self.runs if run.is_waiting]
        if not waiting or (self._restarts and self._restarts.is_down):
            raise BatchmlError(
                f"the sandbox's controllers did nothing for {self._scenario.timeout:g} s\n"
                "  fix: raise --timeout, or use a machine that is less busy"
            )
        # The others may only be waiting for these, and then get their turn.
        for run in [run for run in waiting if run.holds_room] or waiting:
            run.give_up()
