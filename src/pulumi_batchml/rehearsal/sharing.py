"""Whether quotas held, idle ones were lent, and lent ones came back.

It goes by pods and nodes alone, and by nothing that the gate says of its own work.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pulumi_batchml.rehearsal.report import JobResult, Outcome, State, counted
from pulumi_batchml.rehearsal.standing import PoolStanding, Standing
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.spec.shares import Share, promised_nodes

MARGIN_SECONDS = 15
"""For an operator to make a job's pods, and the gate to act on them."""
_BLUR_SECONDS = 2
"""One look may see a job before a change, and the next job after it."""


class Sharing:
    """`reclaim_after` has the seconds of each pool."""

    def __init__(
        self, shares: Sequence[Share], reclaim_after: Mapping[str, float], story: Story
    ) -> None:
        self._shares, self._reclaim_after, self._story = shares, reclaim_after, story
        self._since: dict[tuple[Outcome, str], float] = {}
        self._seen: set[tuple[Outcome, str]] = set()
        self._looked = 0.0
        self._evictable: dict[str, tuple[float, list[str]]] = {}
        """When each job last was, and the jobs that then waited for it."""
        self._judged: set[tuple[str, int]] = set()
        self.awaited: set[str] = set()
        """The borrowers for which an owner waits. One that ended now would hide a fault."""

    def follow(self, standings: Sequence[Standing]) -> None:
        by_pool = defaultdict(list)
        for one in standings:
            by_pool[one.share.pool_name].append(one)
        self._seen, self.awaited = set(), set()
        for name, jobs in by_pool.items():
            shares = [share for share in self._shares if share.pool_name == name]
            pool = PoolStanding(jobs, promised_nodes(shares))
            for one in jobs:
                self._judge_eviction(pool, one)
                self._judge_recovery(pool, one)
                self._judge_lending(pool, one)
                self._judge_return(pool, one)
            for share in shares:
                self._judge_quota(pool, share)
        self._since = {key: at for key, at in self._since.items() if key in self._seen}
        self._looked = self._story.now

    def _judge_eviction(self, pool: PoolStanding, one: Standing) -> None:
        job, now = one.job, self._story.now
        if one.state is not State.EVICTED:
            waiting = [o for o in pool.jobs if o.state in (State.QUEUED, State.STARTING)]
            if pool.is_evictable(one) and any(other is not one for other in waiting):
                owners = [o.job.id for o in waiting if one in pool.borrowers_before(o)]
                self._evictable[job.id] = now, owners
        elif (job.id, job.evictions) not in self._judged:
            self._judged.add((job.id, job.evictions))
            at, owners = self._evictable.get(job.id, (None, []))
            if at is None or at < min(now - _BLUR_SECONDS, self._looked):
                problem = "was evicted though it was within its quota, or no job waited for it"
                self._fail(job, Outcome.EVICTED, problem)
            else:
                whose = f", and {', '.join(owners)} needs its nodes" if owners else ""
                self._story.tell(f"{job.id}: evicted, since it is preemptible{whose}")
        if one.survivors and self._lasts(Outcome.EVICTED_IN_PART, job.id, MARGIN_SECONDS):
            problem = f"was evicted in part, and {counted(one.survivors, 'pod')} ran on"
            self._fail(job, Outcome.EVICTED_IN_PART, problem)

    def _judge_recovery(self, pool: PoolStanding, one: Standing) -> None:
        if (rival := pool.usurper_of(one)) and self._lasts(Outcome.LOST_ITS_QUOTA, one.job.id, 0):
            problem = f"lost pods, and {rival.job.id} took its quota before it was whole again"
            self._fail(one.job, Outcome.LOST_ITS_QUOTA, problem)

    def _judge_lending(self, pool: PoolStanding, one: Standing) -> None:
        if pool.could_borrow(one) and self._lasts(Outcome.NOT_LENT, one.job.id, MARGIN_SECONDS):
            problem = (
                f"is preemptible, and waited for over {MARGIN_SECONDS} s beside enough idle quota "
                f"of pool {one.share.pool_name}"
            )
            self._fail(one.job, Outcome.NOT_LENT, problem)

    def _judge_return(self, pool: PoolStanding, owner: Standing) -> None:
        borrowers = pool.borrowers_before(owner)
        if not borrowers or owner.job.outcome is not Outcome.RAN:
            return
        grace = max(one.grace for one in borrowers)
        most = self._reclaim_after[owner.share.pool_name] + grace + MARGIN_SECONDS
        names = [one.job.id for one in borrowers]
        self.awaited.update(names)
        if self._lasts(Outcome.NOT_RETURNED, owner.job.id, most):
            problem = f"waited for over {most:g} s for its quota, behind {', '.join(names)}"
            self._fail(owner.job, Outcome.NOT_RETURNED, problem)

    def _judge_quota(self, pool: PoolStanding, share: Share) -> None:
        held = pool.beyond_quota(share)
        if held and self._lasts(Outcome.OVER_QUOTA, share.queue, _BLUR_SECONDS):
            own = (one for one in pool.jobs if one.share.queue == share.queue and one.nodes)
            last = max((one for one in own if not one.job.is_preemptible), key=lambda o: o.began)
            self._fail(last.job, Outcome.OVER_QUOTA, f"took queue {share.queue} to {held}")

    def _lasts(self, fault: Outcome, subject: str, seconds: float) -> bool:
        """Whether each look has seen it, for longer than that."""
        self._seen.add(key := (fault, subject))
        return self._story.now - self._since.setdefault(key, self._story.now) > seconds

    def _fail(self, job: JobResult, outcome: Outcome, problem: str) -> None:
        if job.outcome is Outcome.RAN:
            self._story.tell(f"{job.id}: {outcome}")
        job.fail(outcome, problem)
