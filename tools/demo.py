"""Builds the sandbox stack and runs two gangs on it from zero GPU nodes.

Exits with 1 unless a job that is too large is refused, both gangs run on exactly the nodes that
they need, and those nodes then go.
"""

import shutil
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.kube.source import Source, read_source
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_team
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import Stack, load_stack

TOO_LARGE = "examples/cannot-run/too-large.yaml"
# Each pod of these fills one node.
JOBS = {
    "examples/jobs/pytorchjob.yaml": ("research", 4),
    "examples/jobs/volcano-pytorch.yaml": ("vision", 3),
}
PATIENCE_SECONDS = 180

Milestones = Iterator[tuple[Callable[[], object], str]]
"""Conditions to wait for in turn, each with what to print once it holds."""


def prepared(path: str, team: str, stack: Stack, pool: str | None = None) -> Manifest:
    text = prepare(read_source(path), TeamView(describe_team(stack.spec, team)), pool).text
    job: Manifest = parse_documents(Source(path, text))[0].value
    return job


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    "))


def show_refusal(stack: Stack) -> None:
    try:
        prepared(TOO_LARGE, "research", stack)
    except RefusedError as refusal:
        show(str(refusal).splitlines())
    else:
        raise BatchmlError(f"{TOO_LARGE} should have been refused")


def job_milestones(cluster: Observer, job: Manifest, ranks: int) -> Milestones:
    name = f"{job['kind'].replace('Job', '') or 'Volcano '}Job {job['metadata']['name']}"
    yield lambda: cluster.group_phase(job), f"{name}: queued"
    yield lambda: cluster.is_admitted(job), f"{name}: admitted whole"
    yield lambda: len(cluster.pods(job, "Running")) == ranks, f"{name}: all {ranks} ranks running"
    cluster.finish(job)
    yield lambda: cluster.has_succeeded(job), f"{name}: finished"


def node_milestones(cluster: Observer, needed: int) -> Milestones:
    yield lambda: len(cluster.claims.seen) >= needed, f"Karpenter: {needed} nodes launched"
    yield lambda: len(cluster.nodes()) >= needed, f"Karpenter: {needed} nodes joined"
    yield lambda: not cluster.nodes() and not cluster.claims.all(), "Karpenter: back to zero nodes"


def gpu_nodes(cluster: Observer) -> list[Manifest]:
    return [node for node in cluster.nodes() if dig(node, "status", "allocatable", GPU)]


def follow(stories: list[Milestones], *clusters: Observer) -> None:
    started = time.monotonic()
    waiting = {story: next(story) for story in stories}
    while waiting:
        elapsed = time.monotonic() - started
        if elapsed > PATIENCE_SECONDS:
            raise BatchmlError(f"never saw: {'; '.join(text for _, text in waiting.values())}")
        for story, (condition, text) in list(waiting.items()):
            if condition():
                nodes = " + ".join(str(len(gpu_nodes(cluster))) for cluster in clusters)
                print(f"  {elapsed:5.1f} s  {nodes} GPU nodes  {text}")
                if following := next(story, None):
                    waiting[story] = following
                else:
                    del waiting[story]
        time.sleep(0.05)


def run_gangs(home: SandboxHome, stack: Stack) -> None:
    cluster = Observer(KubeApi(home.kubeconfig))
    if cluster.nodes():
        raise BatchmlError("the cluster should start with no GPU node")
    needed = sum(ranks for _, ranks in JOBS.values())
    stories = [node_milestones(cluster, needed)]
    for path, (team, ranks) in JOBS.items():
        stories.append(
            job_milestones(cluster, cluster.api.create(prepared(path, team, stack)), ranks)
        )
    follow(stories, cluster)
    if len(cluster.claims.seen) != needed:
        raise BatchmlError(f"{len(cluster.claims.seen)} nodes were launched, not {needed}")
    print(f"Both gangs ran from zero, on the {needed} nodes that they needed and no more.")


@contextmanager
def temporary_home() -> Iterator[SandboxHome]:
    """It stays after a failure, for its logs."""
    home = SandboxHome(Path(tempfile.mkdtemp(prefix="batchml-demo-")))
    try:
        yield home
    except BatchmlError as error:
        raise BatchmlError(f"{error}\nThe controllers' logs are under {home.root}") from None
    except KeyboardInterrupt:
        shutil.rmtree(home.root)
        raise
    shutil.rmtree(home.root)


def main() -> None:
    stack = load_stack("sandbox")
    print("1. A job that cannot fit is refused before anything is deployed")
    show_refusal(stack)
    print("2. Real Kubernetes, Karpenter, Volcano and training operator; fake machines")
    programs = all_programs()
    with temporary_home() as home, lifecycle.started(home, programs):
        Engine(home, programs).up(stack)
        print("3. Two teams each submit a gang")
        run_gangs(home, stack)


def run(demo: Callable[[], None]) -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        demo()
    except BatchmlError as error:
        sys.exit(f"The demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run(main)
