"""Seeded traces of three teams' jobs, and how well an ideal first fit would use the GPUs."""

import heapq
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

TEAMS = ("steady", "heavy", "late")
QUOTA, NODES, GPUS = 4, 12, 8
STARTING_SECONDS = 3
"""A job that runs within this time has not waited. Otherwise an empty pool would count as waste."""


class Job(NamedTuple):
    name: str
    team: str
    pods: int
    gpus: int
    """Of each pod."""
    arrives: float
    seconds: float


class Run(NamedTuple):
    """When a job held its GPUs. One that was evicted has several."""

    job: Job
    began: float
    ended: float


def trace(seed: int, count: int = 60) -> list[Job]:
    """A third are gangs. One team sends half of the jobs, and one a quarter in a late burst."""
    draw, jobs = random.Random(seed), []
    for number in range(count):
        team = ("heavy", "steady", "heavy", "late")[number % 4]
        is_gang = number % 3 == 0
        pods, gpus = (draw.randint(2, QUOTA), GPUS) if is_gang else (1, draw.choice([1, 2, 4, 8]))
        arrives = draw.uniform(90, 100) if team == "late" else draw.uniform(0, 120)
        jobs.append(Job(f"job-{number}", team, pods, gpus, arrives, draw.uniform(20, 50)))
    return sorted(jobs, key=lambda job: job.arrives)


def use_while_waiting(runs: Sequence[Run]) -> float:
    """The part of all GPUs in use, over the time in which some job waited."""
    changes, ready = [], {run.job: run.job.arrives + STARTING_SECONDS for run in runs}
    for job, began, ended in sorted(runs, key=lambda run: run.began):
        changes += [(began, 0, job.pods * job.gpus), (ended, 0, -job.pods * job.gpus)]
        changes += [(ready[job], 1, 0), (began, -1, 0)] if ready[job] < began else []
        ready[job] = ended
    waiting = used = 0
    last = seconds = gpu_seconds = 0.0
    for at, jobs, gpus in sorted(changes):
        if waiting > 0:
            seconds, gpu_seconds = seconds + at - last, gpu_seconds + (at - last) * used
        last, waiting, used = at, waiting + jobs, used + gpus
    return gpu_seconds / seconds / (NODES * GPUS)


def ideal_first_fit(jobs: Iterable[Job], most_nodes: int) -> list[Run]:
    """Each job starts the moment that it fits its team's GPUs and the pool's nodes."""
    free, used = [GPUS] * NODES, dict.fromkeys(TEAMS, 0)
    events: list[tuple[float, Job, tuple[int, ...]]] = sorted((j.arrives, j, ()) for j in jobs)
    waiting: list[Job] = []
    runs = []
    while events:
        now, job, nodes = heapq.heappop(events)
        waiting += [] if nodes else [job]
        for node in nodes:
            free[node], used[job.team] = free[node] + job.gpus, used[job.team] - job.gpus
        for job in list(waiting):
            fitting = sorted((n for n in range(NODES) if free[n] >= job.gpus), key=free.__getitem__)
            size = job.pods * job.gpus
            if len(fitting) >= job.pods and used[job.team] + size <= most_nodes * GPUS:
                for node in fitting[: job.pods]:
                    free[node] -= job.gpus
                used[job.team] += size
                waiting.remove(job)
                runs.append(Run(job, now, now + job.seconds))
                heapq.heappush(events, (now + job.seconds, job, tuple(fitting[: job.pods])))
    return runs
