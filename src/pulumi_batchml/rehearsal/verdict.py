"""Whether jobs that were submitted together had more nodes than they needed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pulumi_batchml.rehearsal.report import (
    JobResult,
    NodeResult,
    Outcome,
    PoolResult,
    State,
    counted,
)

Interval = tuple[float, float, int]
"""A start, an end and a number of nodes."""


def judge(jobs: Sequence[JobResult], nodes: Sequence[NodeResult]) -> list[PoolResult]:
    """Also gives each job its counts of nodes, and fails one that is to blame."""
    pools = sorted({node.pool for node in nodes} | {p for job in jobs for p in job.nodes_needed})
    for job in jobs:
        first_used = (n for n in nodes if not n.is_warm and n.stays and n.stays[0].name == job.id)
        job.nodes_bought = dict(sorted(Counter(node.pool for node in first_used).items()))
        job.nodes_used = {pool: most for pool in pools if (most := _most_used(job, pool, nodes))}
    return [_judge_pool(pool, jobs, [n for n in nodes if n.pool == pool]) for pool in pools]


def merged(pools: Iterable[PoolResult]) -> list[PoolResult]:
    """One result for each pool, from those of several rounds."""
    by_name: dict[str, PoolResult] = {}
    for pool in pools:
        if earlier := by_name.get(pool.name):
            pool = replace(
                pool,
                needed=max(earlier.needed, pool.needed),
                peak=max(earlier.peak, pool.peak),
                bought=earlier.bought + pool.bought,
                unused=earlier.unused + pool.unused,
                problem=earlier.problem or pool.problem,
            )
        by_name[pool.name] = pool
    return [by_name[name] for name in sorted(by_name)]


def _judge_pool(pool: str, jobs: Sequence[JobResult], nodes: Sequence[NodeResult]) -> PoolResult:
    """Jobs share nodes and take over each other's, so it is their sum that is held to account."""
    users = [job for job in jobs if pool in job.nodes_needed or pool in job.nodes_used]
    claims = {job.id: _claims_on(pool, job, users) for job in users}
    bought = [node for node in nodes if not node.is_warm]
    needed = _peak(claim for own in claims.values() for claim in own)
    peak = _peak((n.launched, n.until, 1) for n in nodes)
    in_all = sum(_need_in_all(job, pool) for job in users) + sum(n.is_lost for n in nodes)
    unused = sum(not node.stays for node in bought)
    is_any_early = any(n.stays and n.launched < claims[n.stays[0].name][0][0] for n in bought)
    greedy = [job for job in users if _beyond_its_need(job, pool, nodes)]

    problem = None
    # A job may rightly buy its own beside nodes that are half full, or of the wrong kind.
    if peak > needed and (unused or is_any_early or greedy):
        problem = f"had {counted(peak, 'node')} at once, where the checks predict {needed}"
    elif len(bought) > in_all:
        problem = f"bought {counted(len(bought), 'node')} in all, where {in_all} would have done"
    for job in users:
        own, used = job.nodes_needed.get(pool, 0), job.nodes_used.get(pool, 0)
        if used > own and (len(users) == 1 or (problem and job in greedy)):
            text = f"ran on {counted(used, 'node')} of pool {pool}, where the checks predict {own}"
            job.fail(Outcome.TOO_MANY_NODES, text)
        elif problem and len(users) == 1:
            text = f"needs {own} of pool {pool}, and {len(bought)} were bought for it"
            job.fail(Outcome.TOO_MANY_NODES, text)
    return PoolResult(pool, needed, peak, len(bought), unused, problem)


def _beyond_its_need(job: JobResult, pool: str, nodes: Sequence[NodeResult]) -> bool:
    lost = sum(node.is_lost and any(stay.name == job.id for stay in node.stays) for node in nodes)
    return job.nodes_bought.get(pool, 0) > _need_in_all(job, pool) + lost


def _need_in_all(job: JobResult, pool: str) -> int:
    """The nodes that a job has given up may be gone when it runs again."""
    return job.nodes_needed.get(pool, 0) * (1 + job.evictions + bool(job.failed_pull))


def _claims_on(pool: str, job: JobResult, jobs: Sequence[JobResult]) -> list[Interval]:
    """For each of its turns, from when it could first have been let in until it gave way.

    A scheduler without PodGroups shows a job's turn only once that has a node, which is after the
    nodes were bought.
    """
    # A job frees its room when it starts to end, and is seen to have gone a little later.
    freed = [
        end
        for other in jobs
        if other.queue == job.queue or other.is_preemptible or job.is_preemptible
        for _, end in _turns(other)
    ]
    needs = job.nodes_needed.get(pool, 0)
    claims = [
        (max([job.submitted, *(at for at in freed if at <= turn and at < end)]), end, needs)
        for turn, end in _turns(job)
    ]
    return claims or [(job.submitted, job.states[-1].end, 0)]


def _turns(job: JobResult) -> list[tuple[float, float]]:
    ends = [s.start for s in job.states if s.name in (State.QUEUED, State.EVICTED, State.ENDING)]
    return [
        (span.start, next((at for at in ends if at > span.start), job.states[-1].end))
        for span in job.states
        if span.name == State.STARTING
    ]


def _most_used(job: JobResult, pool: str, nodes: Sequence[NodeResult]) -> int:
    stays = (stay for node in nodes if node.pool == pool for stay in node.stays)
    return _peak((stay.start, stay.end, 1) for stay in stays if stay.name == job.id)


def _peak(intervals: Iterable[Interval]) -> int:
    """One that ends as another starts is not counted with it."""
    spans = list(intervals)
    return max(
        (
            sum(n for start, end, n in spans if start <= moment < end or start == moment)
            for moment, _, _ in spans
        ),
        default=0,
    )
