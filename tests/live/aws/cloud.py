"""A local AWS, and the repository's stacks on it."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from pulumi_batchml.agent.reconciler.view import holds
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import label, merge_patch, name_of
from pulumi_batchml.core.kube.quantity import MIB
from pulumi_batchml.core.kube.resources import MEMORY, PODS, STORAGE, format_resources
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_team
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.aws.account import CALLS
from pulumi_batchml.sandbox.aws.engine import AwsEngine, restart_karpenter
from pulumi_batchml.sandbox.aws.programs import aws_programs
from pulumi_batchml.sandbox.local_pods import is_ready
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.processes import log_tail
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_platform
from pulumi_batchml.spec.stack_file import load_stack
from pulumi_batchml.spec.zone_names import pool_of
from tests.live.platform import START_SECONDS, remove_job
from tests.support import builders
from tests.support.stacks import STACKS
from tests.support.waiting import becomes_true, wait_for

REGION = "us-west-2"


def stack(name, *patches, settings=None):
    """`settings` are other keys of its config."""
    shipped = load_stack(STACKS / f"Pulumi.{name}.yaml")
    config = shipped.config[PLATFORM_KEY]
    for patch in patches:
        config = merge_patch(config, patch)
    whole = shipped.config | (settings or {}) | {PLATFORM_KEY: config}
    return replace(shipped, config=whole, spec=parse_platform(config, whole["aws:region"]))


@contextmanager
def empty_account(folder, region=REGION):
    home, programs = SandboxHome(folder), aws_programs()
    with lifecycle.started(home, programs), closing(Cloud(home, programs, region)) as cloud:
        yield cloud


class Cloud:
    def __init__(self, home, programs, region=REGION):
        self.region = region
        self.home, self.api = home, KubeApi(home.kubeconfig)
        self.engine = AwsEngine(home, programs)
        self.account, self.deployed, self._jobs = self.engine.account, None, []

    @cached_property
    def cluster(self):
        return Observer(self.api)

    def close(self):
        if "cluster" in vars(self):
            self.cluster.close()

    def client(self, service):
        return self.account.client(service, self.region)

    def up(self, chosen):
        self.engine.provide(chosen)
        result = self.engine.up(chosen)
        self.deployed = chosen
        return result

    def pulumi(self, chosen, *arguments):
        """Nothing is made first, and a failure is returned."""
        self.engine.load(chosen)
        return self.engine.run(arguments)

    def batchml(self, *arguments):
        environment = self.engine.environment()
        command = [sys.executable, "-m", "pulumi_batchml.cli", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def write(self, chosen):
        file = self.home.root / "Pulumi.written.yaml"
        file.write_text(json.dumps({"config": chosen.config}))
        return str(file)

    def doctor(self, chosen):
        """Its results that are not ok."""
        done = self.batchml("doctor", "--stack", self.write(chosen), "--format", "json")
        return [one for one in json.loads(done.stdout)["results"] if one["status"] != "ok"]

    def create(self, job):
        self._jobs.append(created := self.api.create(job))
        return created

    def submit(self, job, team, pool, **options):
        return self.create(builders.prepared(job, self.deployed.spec, team, pool=pool, **options))

    def runs(self, job, pods, within=START_SECONDS):
        return becomes_true(lambda: len(self.cluster.pods(job, "Running")) == pods, within)

    def remove(self, job):
        remove_job(self.api, self.cluster, job)

    def clear(self):
        """Back to no job and no node of a pool."""
        self.account.control("end-seconds", seconds=1)
        while self._jobs:
            self.remove(self._jobs.pop())

        def is_clear():
            claims = self.api.list("karpenter.sh/v1", "NodeClaim")
            for claim in claims:
                self.api.delete(claim)
            return not claims

        wait_for(is_clear, "the nodes to go")

    def claims_with(self, condition):
        return [claim for claim in self.cluster.claims.all() if holds(claim, condition)]

    def largest_pod(self, pool, team):
        """What the checks let a pod request."""
        described = Snapshot.of(describe_team(self.deployed.spec, team).objects)
        (machine,) = described.pools[pool].machines
        room = {name: size for name, size in machine.room.items() if size and name != PODS}
        return format_resources(
            room | {name: room[name] // MIB * MIB for name in (MEMORY, STORAGE)}
        )

    @contextmanager
    def reservation(self, name, **fields):
        """Changes it for a while. Karpenter is restarted, or it would take minutes to notice."""

        def change(record):
            plain = json.loads(json.dumps(record, default=datetime.isoformat))
            self.account.control("reserve", record=plain | {"CapacityReservationId": name})
            restart_karpenter(self.api)
            is_active = record.get("State", "active") == "active"
            wait_for(lambda: (name in in_status()) == is_active, "Karpenter to see it")
            if end := record.get("EndDate"):
                text = f"{end:%Y-%m-%dT%H:%M:%SZ}"
                wait_for(lambda: in_status()[name]["endTime"] == text, "Karpenter to see its end")

        def in_status():
            classes = self.api.list("karpenter.k8s.aws/v1", "EC2NodeClass")
            listed = (r for c in classes for r in c["status"].get("capacityReservations", ()))
            return {one["id"]: one for one in listed}

        asked = self.client("ec2").describe_capacity_reservations(CapacityReservationIds=[name])
        change(fields)
        try:
            yield
        finally:
            change({key: asked["CapacityReservations"][0][key] for key in fields})

    def wait_for_system_nodes(self, count):
        def is_settled():
            nodes = [n for n in self.api.list("v1", "Node") if not label(n, labels.NODE_POOL)]
            pods = [p for p in self.api.list("v1", "Pod") if p["status"]["phase"] != "Succeeded"]
            places = {pod["spec"].get("nodeName") for pod in pods}
            return (
                len(nodes) == count
                and places == {*map(name_of, nodes)}
                and all(map(is_ready, pods))
            )

        wait_for(is_settled, "the system nodes and their pods")

    def instances(self, pool=None, ever=False):
        """Those of one pool, or all."""
        return [
            one
            for one in self.account.instances(self.region)
            if ever or one["State"]["Name"] != "terminated"
            if pool in (None, pool_of(tags_of(one).get(labels.NODE_POOL, "")))
        ]

    def state(self):
        """For a test that has failed."""
        events = self.api.list("v1", "Event")
        said = [f"{e['involvedObject']['name']}: {e.get('message')}" for e in events[-30:]]
        logs = [log_tail(log) for log in self.home.logs.glob("karpenter-*.log")]
        return "\n".join([*said, *logs, log_tail(self.home.logs / "aws.log")])

    def calls(self):
        return [json.loads(line) for line in (self.home.logs / CALLS).read_text().splitlines()]

    def controller_policy(self):
        iam = self.client("iam")
        (role,) = (r for r in iam.list_roles()["Roles"] if "-karpenter-" in r["RoleName"])
        return iam.get_role_policy(RoleName=role["RoleName"], PolicyName="batchml")[
            "PolicyDocument"
        ]


def tags_of(resource):
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}


def paid_as(instance):
    return instance.get("CapacityReservationId") or instance.get("InstanceLifecycle", "on-demand")
