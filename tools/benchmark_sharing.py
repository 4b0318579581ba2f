"""How well teams share GPUs, beside an ideal first fit and beside Volcano's own queues."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_teams
from pulumi_batchml.rehearsal.fleet import Fleet, until
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import load_stack
from tools import benchmark_backlog
from tools.sharing_replay import GRACE_SECONDS, pytorch_job, replay
from tools.sharing_traces import (
    NODES,
    QUOTA,
    TEAMS,
    Job,
    Run,
    ideal_first_fit,
    trace,
    use_while_waiting,
)

SEEDS, STARTS, RECLAIM_SECONDS = (1, 2, 3), 7, 10


class Case(NamedTuple):
    """Each has a pool for each seed. More than those at once would keep two cores busy."""

    name: str
    borrow: int = 0
    overtakes: bool = False
    is_preemptible: bool = False

    @property
    def most_nodes(self) -> int:
        return NODES if self.is_preemptible else QUOTA + self.borrow

    def pool(self, seed: int) -> str:
        return f"{self.name}-{seed}"


WITHOUT_GATE = (Case("hard"), Case("borrow", NODES - QUOTA))
CASES = (
    *WITHOUT_GATE,
    Case("hard-overtake", overtakes=True),
    Case("borrow-overtake", NODES - QUOTA, overtakes=True),
    Case("preemptible", is_preemptible=True),
)


def platform(cases: tuple[Case, ...], has_gate: bool) -> Manifest:
    by_pool = {case.pool(seed): case for case in cases for seed in SEEDS}
    pools: dict[str, Any] = {}
    for name, case in by_pool.items():
        pools[name] = {"instanceTypes": ["p5.48xlarge"], "maxNodes": NODES, "idleTimeout": "1h"}
        pools[name] |= {"reclaimAfter": f"{RECLAIM_SECONDS}s"} if has_gate else {}
        pools[name] |= {"overtakeFor": "10m"} if case.overtakes else {}
    borrow = {name: case.borrow for name, case in by_pool.items() if case.borrow}
    return {
        "cluster": {"name": "bench", "mode": "sandbox", "kubernetesVersion": "1.34"},
        "operators": ["training"],
        "guard": {"reconciler": has_gate},
        "pools": pools,
        "teams": {
            team: {"quota": dict.fromkeys(pools, QUOTA), "borrow": dict(borrow)} for team in TEAMS
        },
    }


class Bench:
    """One sandbox, with all of its pools' nodes warm."""

    def __init__(self, cluster: Observer, teams: dict[str, TeamView]) -> None:
        self.cluster, self.teams = cluster, teams

    def prepared(self, job: Job, pool: str, preemptible: bool = False) -> Manifest:
        return pytorch_job(job, pool, self.teams[job.team], preemptible)

    def start(self, job: Job, pool: str, preemptible: bool = False) -> tuple[Manifest, float]:
        """With the seconds until all its pods ran."""
        prepared = self.prepared(job, pool, preemptible)
        began, made = time.monotonic(), self.cluster.api.create(prepared)
        while len(self.cluster.pods(made, "Running")) < job.pods:
            time.sleep(0.02)
        return made, time.monotonic() - began

    def end(self, job: Manifest) -> None:
        self.cluster.finish(job)
        until(lambda: self.cluster.has_succeeded(job), "the job to succeed")
        until(lambda: not self.cluster.pods(job, "Running"), "its pods to end")

    def start_seconds(self) -> float:
        """The median for a gang of the whole quota. Each is sent at another point of a second."""
        times = []
        for number in range(STARTS):
            time.sleep(1 + number / STARTS)
            job, seconds = self.start(Job(f"start-{number}", "late", QUOTA, 8, 0, 0), "hard-1")
            times.append(seconds)
            self.end(job)
        return statistics.median(times)

    def owner_seconds(self) -> float:
        """The longest of three, while another team's preemptible gangs have the whole pool."""
        pool, times = "preemptible-1", []
        loans = [Job(f"loan-{number}", "heavy", QUOTA, 8, 0, 0) for number in range(3)]
        running = [self.start(job, pool, preemptible=True)[0] for job in loans]
        for number in range(3):
            job, seconds = self.start(Job(f"owner-{number}", "late", QUOTA, 8, 0, 0), pool)
            times.append(seconds)
            self.end(job)
            until(
                lambda: all(len(self.cluster.pods(one, "Running")) == QUOTA for one in running),
                "the evicted gang to run again",
            )
        for job in running:
            self.end(job)
        return max(times)

    def play(self, case: Case) -> list[list[Run]]:
        jobs = {
            (case.pool(seed), job): self.prepared(job, case.pool(seed), case.is_preemptible)
            for seed in SEEDS
            for job in trace(seed)
        }
        runs = replay(self.cluster, jobs)
        for job in jobs.values():
            self.cluster.api.delete(job)
        return [runs[case.pool(seed)] for seed in SEEDS]


@contextmanager
def deployed(cases: tuple[Case, ...], has_gate: bool) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "Pulumi.bench.yaml")
        file.write_text(yaml.safe_dump({"config": {"batchml:platform": platform(cases, has_gate)}}))
        home, programs, stack = SandboxHome(Path(scratch, "home")), all_programs(), load_stack(file)
        with lifecycle.started(home, programs):
            Engine(home, programs).up(stack)
            cluster = Observer(KubeApi(home.kubeconfig))
            Fleet(cluster, Story(print)).warm(dict.fromkeys(stack.spec.pools, NODES))
            described = describe_teams(stack.spec, TEAMS)
            yield Bench(cluster, {team: TeamView(one) for team, one in described.items()})
            cluster.close()


def report(who: str, case: Case, plays: list[list[Run]]) -> None:
    uses = [use_while_waiting(runs) for runs in plays]
    last = statistics.mean(max(run.ended for run in runs) for runs in plays)
    gangs = max(run.began - run.job.arrives for runs in plays for run in runs if run.job.pods > 1)
    print(
        f"{case.name}, {who}: {statistics.mean(uses):.1%} of GPUs in use while work waited "
        f"({', '.join(f'{use:.0%}' for use in uses)}); all done in {last:.0f} s; "
        f"a gang waited at most {gangs:.0f} s",
        flush=True,
    )


def main() -> None:
    for case in WITHOUT_GATE:
        report("ideal", case, [ideal_first_fit(trace(seed), case.most_nodes) for seed in SEEDS])
    for who, cases in {"the gate": CASES, "Volcano's own queues": WITHOUT_GATE}.items():
        with deployed(cases, has_gate=cases is CASES) as bench:
            print(f"{who}: a gang starts in {bench.start_seconds():.2f} s", flush=True)
            if cases is CASES:
                print(
                    f"{who}: an owner runs in {bench.owner_seconds():.1f} s, with a reclaimAfter "
                    f"of {RECLAIM_SECONDS} s and a grace period of {GRACE_SECONDS} s",
                    flush=True,
                )
            for case in cases:
                report(who, case, bench.play(case))
    with tempfile.TemporaryDirectory() as scratch:
        benchmark_backlog.report(Path(scratch))


if __name__ == "__main__":
    main()
