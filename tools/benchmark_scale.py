"""Runs the shipped reconciler against a mock API server with 50,000 pods on 3,000 nodes, beside
that of release 0.1.0. It reads each one's memory and processor time from Linux's /proc."""

import argparse
import gc
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from pulumi_batchml.agent.gate.model import Admission
from pulumi_batchml.agent.gate.reading import read_pod
from pulumi_batchml.agent.gate.stored import admission_text
from pulumi_batchml.core.kube.objects import Manifest, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.waiting import becomes_true
from tools.mock_api import Request
from tools.mock_platform import MockPlatform, Process, rendered
from tools.sample_pods import full_pod, job_spec, node_and_claim

RELEASE = "e91ecda"
TEAMS = [f"team-{number:02}" for number in range(20)]
# Each team has these: 150 nodes, and 2,500 pods.
GPU_NODES, CPU_NODES = 125, 25
GANG, RUNNING_GANGS, SWEEP, CPU_JOBS, CPU_PODS, WAITING_GANGS = 4, 16, 488, 25, 12, 412
BURST_GANGS = 100
TURNOVERS, IDLE_SECONDS, PATIENCE = 5, 30, 600


def config(gpu_nodes: int) -> dict[str, Any]:
    """On the scheduler on which the release has a gate too."""
    pools = {
        "h100": {"instanceTypes": ["p5.48xlarge"], "maxNodes": gpu_nodes * len(TEAMS)},
        "cpu": {
            "instanceTypes": ["m6i.4xlarge"],
            "maxNodes": CPU_NODES * len(TEAMS),
            "sharedBy": TEAMS,
        },
    }
    teams = {team: {"quota": {"h100": gpu_nodes}} for team in TEAMS}
    return {"scheduler": "coscheduling", "pools": pools, "teams": teams}


class Cluster:
    """Its quotas are full, and each team has a backlog."""

    def __init__(self, platform: MockPlatform) -> None:
        self.platform, self.api = platform, platform.api
        self.gangs: list[list[Manifest]] = []
        """Those that run on whole nodes, each with its job first."""
        self.lifted, self.written_at = 0, time.monotonic()
        self._numbers, self._specs = itertools.count(), {p: job_spec(p) for p in ("h100", "cpu")}
        self.api.after = self._count
        for team in TEAMS:
            for _ in range(RUNNING_GANGS):
                self.gangs.append(
                    self._job(team, "h100", 8, [self._node("h100") for _ in range(GANG)])
                )
            for node in [self._node("h100") for _ in range(SWEEP // 8)] * 8:
                self._job(team, "h100", 1, [node])
            for _ in range(CPU_JOBS):
                self._job(team, "cpu", 0, [self._node("cpu")] * CPU_PODS)
            for _ in range(WAITING_GANGS):
                self._job(team, "h100", 8, [None] * GANG)

    def seconds_to_lift(self, pods: int, change: Callable[[], object]) -> float:
        wanted, began = self.lifted + pods, time.monotonic()
        change()
        if not becomes_true(lambda: self.lifted >= wanted, PATIENCE, every=0.02):
            sys.exit(f"{wanted - self.lifted} of {pods} pods were not let in")
        return time.monotonic() - began

    def end_a_gang(self) -> None:
        with self.api.changed:
            for obj in self.gangs.pop(0):
                self.api.remove(obj)

    def settle(self) -> None:
        becomes_true(lambda: time.monotonic() - self.written_at > 5, PATIENCE)

    def _count(self, request: Request) -> None:
        self.lifted += "schedulingGates" in request.body.get("spec", ())
        if request.plural in ("pods", "events"):
            self.written_at = time.monotonic()

    def _node(self, pool: str) -> str:
        name = f"ip-10-0-{next(self._numbers)}.us-west-2.compute.internal"
        for obj in node_and_claim(name, pool):
            self.api.put(obj)
        return name

    def _job(self, team: str, pool: str, gpus: int, nodes: list[Any]) -> list[Manifest]:
        job = self.platform.job(team, f"train-{next(self._numbers):06}", len(nodes))
        job = self.api.put(job | {"spec": self._specs[pool]})
        pods = [full_pod(self.platform.pod(job, rank, gpus, pool)) for rank in range(len(nodes))]
        if nodes[0]:
            let_in = self._admission(
                job, pods[0], len(pods), f"{team}-h100" if gpus else "shared-cpu"
            )
            pods = [
                merge_patch(pod, let_in | {"spec": {"schedulingGates": None, "nodeName": node}})
                for pod, node in zip(pods, nodes, strict=True)
            ]
        return [job, *map(self.api.put, pods)]

    def _admission(self, job: Manifest, pod: Manifest, count: int, queue: str) -> Manifest:
        read = read_pod(pod | {"metadata": job["metadata"]}, self.platform.scheduler)
        assert read
        uid = job["metadata"]["uid"]
        run = Admission(f"{queue}/{uid}", uid[:12], time.time(), ((read.shape, count),), uid)
        notes = {labels.ADMITTED: admission_text(run)}
        return {"metadata": {"annotations": notes}, "status": {"phase": "Running"}}


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(process: Process) -> float:
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def ours(platform: MockPlatform, _: Path) -> Process:
    return platform.start("today")


def released(platform: MockPlatform, folder: Path) -> Process:
    archive = subprocess.run(["git", "archive", RELEASE, "src"], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    program = (
        f"import sys; sys.path.insert(0, {str(folder / 'src')!r})\n"
        "from pulumi_batchml.reconciler.main import main; main()"
    )
    scheduler = platform.scheduler
    flags = (f"--scheduler={scheduler.name}", f"--gated-groups={scheduler.pod_groups}")
    return platform.run("release", [sys.executable, "-I", "-S", "-c", program, *flags])


def measure(start: Callable[[MockPlatform, Path], Process], folder: Path) -> None:
    wider = rendered(config(GPU_NODES + BURST_GANGS * GANG))
    with closing(MockPlatform(rendered(config(GPU_NODES)), folder)) as platform:
        cluster = Cluster(platform)
        gc.freeze()  # Or the server's pauses would count as the reconciler's.
        pods, nodes = platform.api.all("pods"), len(platform.api.all("nodes"))
        size = len(json.dumps(pods[0], separators=(",", ":"))) / 1000
        print(f"  {len(pods):,} pods of {size:.1f} kB on {nodes:,} nodes", flush=True)
        cluster.end_a_gang()
        took = cluster.seconds_to_lift(GANG, lambda: start(platform, folder))
        (process,) = platform.processes
        work = f"{cpu_seconds(process):.0f} s of processor time"
        print(f"  from its start to the first admission: {took:.0f} s ({work})", flush=True)

        cluster.settle()
        began = cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        print(f"  idle: {(cpu_seconds(process) - began) / IDLE_SECONDS:.1%} of a core", flush=True)

        turnovers(cluster, process)
        gangs, began = BURST_GANGS * len(TEAMS), cpu_seconds(process)
        took = cluster.seconds_to_lift(gangs * GANG, lambda: platform.install(wider))
        used = cpu_seconds(process) - began
        print(
            f"  {gangs:,} gangs of {GANG} after quotas were raised: {gangs / took:.0f} a second "
            f"({gangs / used:.0f} for each second of its processor time)"
        )
        limit = platform.container["resources"]["limits"]["memory"]
        print(f"  peak memory: {peak_mebibytes(process):.0f} MiB, with a limit of {limit}")


def turnovers(cluster: Cluster, process: Process) -> None:
    names = ("decisions_total", "decision_seconds_total", "decision_cpu_seconds_total")
    before = [process.metric(name) for name in names] if process.port else []
    seconds = []
    for _ in range(TURNOVERS):
        seconds.append(cluster.seconds_to_lift(GANG, cluster.end_a_gang))
        time.sleep(2)
    print(f"  from a gang's end to the next one's admission: {statistics.median(seconds):.2f} s")
    if before:
        count, took, used = (process.metric(n) - was for n, was in zip(names, before, strict=True))
        print(f"  a decision: {took / count:.2f} s ({used / count:.2f} s of processor time)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out the release")
    programs = {"Today": ours} | ({} if parser.parse_args().alone else {"Release 0.1.0": released})
    for title, start in programs.items():
        print(title, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            measure(start, Path(folder))


if __name__ == "__main__":
    main()
