"""Builds the prod stack as it is on a local AWS, runs a gang on reserved nodes, and destroys it.

Exits with 1 unless the gang gets exactly its nodes, all of them reserved, and nothing is left.
"""

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.aws.account import LocalAccount
from pulumi_batchml.sandbox.aws.engine import AwsEngine
from pulumi_batchml.sandbox.aws.programs import aws_programs
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.spec.stack_file import Stack, load_stack
from tools.demo import Milestones, follow, job_milestones, prepared, run, temporary_home

JOB, TEAM, RANKS = "examples/jobs/pytorchjob.yaml", "research", 4


def launches(cluster: Observer) -> Milestones:
    yield lambda: len(cluster.claims.seen) >= RANKS, f"Karpenter: asks EC2 for {RANKS} nodes"
    yield lambda: len(cluster.nodes()) >= RANKS, f"Karpenter: {RANKS} nodes joined"


def run_gang(home: SandboxHome, account: LocalAccount, stack: Stack) -> None:
    cluster, region = Observer(KubeApi(home.kubeconfig)), stack.config["aws:region"]
    before = {one["InstanceId"] for one in account.instances(region)}
    job = cluster.api.create(prepared(JOB, TEAM, stack, pool="h100"))
    follow([launches(cluster), job_milestones(cluster, job, RANKS)], cluster)
    cluster.close()
    bought = [one for one in account.instances(region) if one["InstanceId"] not in before]
    for one in bought:
        paid = one.get("CapacityReservationId", "on-demand")
        print(f"  {one['InstanceId']}  {one['InstanceType']}  {paid}")
    if len(bought) != RANKS or not all("CapacityReservationId" in one for one in bought):
        raise BatchmlError(f"EC2 should have launched {RANKS} reserved instances, and no other")


def check_nothing_is_left(account: LocalAccount, region: str) -> None:
    vpcs = account.client("ec2", region).describe_vpcs()["Vpcs"]
    left = [
        *(i["InstanceId"] for i in account.instances(region) if i["State"]["Name"] != "terminated"),
        *(vpc["VpcId"] for vpc in vpcs if not vpc["IsDefault"]),
        *account.client("eks", region).list_clusters()["clusters"],
    ]
    if left:
        raise BatchmlError(f"the account still has {', '.join(left)}")
    print("The gang ran on reserved nodes. No instance, cluster or network is left.")


def main() -> None:
    stack = load_stack("prod")
    print("1. Real Pulumi, Terraform AWS provider and Karpenter; moto for AWS; fake machines")
    programs = aws_programs()
    with temporary_home() as home, lifecycle.started(home, programs):
        engine = AwsEngine(home, programs)
        engine.provide(stack)
        engine.up(stack)
        print("2. A team submits a gang")
        run_gang(home, engine.account, stack)
        print("3. All is destroyed, while the gang's nodes are still warm")
        engine.destroy()
        check_nothing_is_left(engine.account, stack.config["aws:region"])


if __name__ == "__main__":
    run(main)
