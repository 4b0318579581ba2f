"""Builds two platforms behind a Karmada, and sends three gangs to them at zero GPU nodes.

Exits with 1 unless each lands whole on one member with what it mounts, runs on exactly the nodes
that it needs, and is reported truly on the control plane.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pulumi_batchml.commands.prepare.federated import FederatedView
from pulumi_batchml.commands.prepare.members import fleet_of
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.core.kube.source import Source, read_source
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import federation
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.spec.stack_file import FederationStack, load_any_stack
from tools.demo import Milestones, follow, run, show, temporary_home

EXAMPLE = Path(__file__).parents[1] / "examples/federation"
TEAM = "research"
# Where each must land, and its pods. Each pod takes a node.
JOBS = {"pytorchjob": ("us-west", 2), "tfjob": ("us-west", 3), "large": ("us-east", 6)}


@dataclass(frozen=True)
class Submission:
    """A prepared file, and what must become of its job."""

    objects: list[Manifest]
    member: str
    pods: int

    @property
    def job(self) -> Manifest:
        return next(filter(kind_of, self.objects))


def example_stack() -> FederationStack:
    stack = load_any_stack(EXAMPLE / "sandbox/Pulumi.fleet.yaml")
    assert isinstance(stack, FederationStack)
    return stack


def prepared(stack: FederationStack) -> list[Submission]:
    view, submissions = FederatedView(fleet_of(stack).describe(TEAM)), []
    for name, expected in JOBS.items():
        result = prepare(read_source(EXAMPLE / f"jobs/{name}.yaml"), view)
        show(result.notes)
        objects = [document.value for document in parse_documents(Source(name, result.text))]
        submissions.append(Submission(objects, *expected))
    return submissions


def copy_in(api: KubeApi, obj: Manifest) -> Manifest | None:
    return api.get(obj["apiVersion"], obj["kind"], name_of(obj), obj["metadata"]["namespace"])


def holds(obj: Manifest | None, condition: str) -> bool:
    conditions = dig(obj, "status", "conditions") or ()
    return any((one["type"], one["status"]) == (condition, "True") for one in conditions)


def milestones(control: KubeApi, members: Mapping[str, Observer], sent: Submission) -> Milestones:
    job, cluster = sent.job, members[sent.member]
    name = f"{job['kind']} {name_of(job)}"
    arrival = f"{name}: on {sent.member}" + ", with its ConfigMap" * (len(sent.objects) > 1)
    yield lambda: all(copy_in(cluster.api, obj) for obj in sent.objects), arrival
    there = copy_in(cluster.api, job)
    assert there
    yield lambda: len(cluster.pods(there, "Running")) == sent.pods, f"{name}: {sent.pods} pods run"
    yield lambda: holds(copy_in(control, job), "Running"), f"{name}: Running on the control plane"
    for member, other in members.items():
        if other is not cluster and any(copy_in(other.api, obj) for obj in sent.objects):
            raise BatchmlError(f"{name} was also sent to {member}")
    cluster.finish(there)
    yield lambda: holds(copy_in(control, job), "Succeeded"), f"{name}: Succeeded there"


def run_gangs(home: SandboxHome, submissions: list[Submission]) -> None:
    control = KubeApi(home.kubeconfig)
    members = {n: Observer(KubeApi(home.member(n).kubeconfig)) for n in ("us-west", "us-east")}
    if any(cluster.claims.seen for cluster in members.values()):
        raise BatchmlError("the members should start with no GPU node")
    for obj in (obj for sent in submissions for obj in sent.objects):
        control.create(obj)
    follow([milestones(control, members, sent) for sent in submissions], *members.values())
    for name, cluster in members.items():
        cluster.close()
        needed = sum(sent.pods for sent in submissions if sent.member == name)
        if len(cluster.claims.seen) != needed:
            raise BatchmlError(f"{name} launched {len(cluster.claims.seen)} nodes, not {needed}")
    print("Each gang ran whole on one member, from zero, on the nodes that it needed and no more.")


def main() -> None:
    stack = example_stack()
    print("1. Each job is prepared for a member that can run it. The team's home is us-west")
    submissions = prepared(stack)
    print("2. Real Karmada, and two members with Karpenter, Volcano and the training operator")
    with temporary_home() as home, federation.started(home, stack):
        federation.engine(home).up(stack)
        print("3. All three are submitted to the control plane (GPU nodes: us-west + us-east)")
        run_gangs(home, submissions)


if __name__ == "__main__":
    run(main)
